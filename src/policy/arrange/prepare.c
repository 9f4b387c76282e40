#include "policy/arrange/prepare.h"

#include "base/bytes.h"
#include "os/path.h"
#include "policy/arrange/arrange.h"
#include "policy/arrange/common/dropped_copies.h"
#include "read/source/source.h"
#include "read/tokenizer/tokenizer.h"
#include "tensor/keys.h"

typedef struct {
    tg_arena *arena;
    tg_outline *outline;
    const tg_request *request;
    tg_error *err;
} preparer;

// Trainers save the tokenizer beside an adapter, with the tokens and the chat template that it has
// learnt. `*folder` stays NULL if no adapter has one.
static bool find_adapters_tokenizer(const preparer *p, const char **folder) {
    static const char *const names[] = {"tokenizer_config.json", "chat_template.jinja"};
    const tg_model *model = p->outline->model;
    for (size_t i = 0; i < model->adapters.count; i++) {
        const tg_merged_adapter *adapter = &model->adapters.items[i];
        for (size_t k = 0; adapter->folder && adapter->strength != 0 && k < TG_COUNT(names); k++) {
            const char *path = tg_path_join(p->arena, adapter->folder, names[k], p->err);
            if (!path)
                return false;
            if (tg_source_probe(path) == TG_PATH_FILE)
                *folder = adapter->folder;
        }
    }
    return !*folder ||
           tg_notice_add(p->arena, &p->outline->notices, p->err, TG_NOTICE_ADAPTER_TOKENIZER,
                         "the tokenizer's files in %s are read before the model's, since the "
                         "adapter was trained with them",
                         **folder ? *folder : ".");
}

// A GGUF input or a donor brings its own tokenizer, which only an adapter's replaces.
static bool load_tokenizer(const preparer *p, const tg_companion_request *needed,
                           tg_metadata *keys) {
    const tg_checkpoint *checkpoint = p->outline->model->checkpoint;
    tg_tokenizer_request request = {needed->token_count, needed->generates_text, NULL};
    if (!find_adapters_tokenizer(p, &request.adapter_folder))
        return false;
    if (request.embedding_rows == 0) {
        bool has_vocabulary = false;
        if (!request.adapter_folder)
            return true;
        if (!tg_tokenizer_is_in(p->arena, request.adapter_folder, &has_vocabulary, p->err))
            return false;
        size_t embedding = tg_index_find(&p->outline->index, "token_embd.weight");
        if (!has_vocabulary || embedding == TG_NOT_FOUND)
            return tg_tokenizer_load_templates(p->arena, checkpoint, request.adapter_folder, keys,
                                               p->err);
        request.embedding_rows = p->outline->tensors.items[embedding].shape.extents[0];
    }
    // With --set, the user may name a pre-tokenizer that togguf does not know.
    const char *named = tg_key_edits_string(&p->request->edits, TG_KEY_PRE_TOKENIZER);
    return (!named ||
            tg_metadata_set_string(p->arena, keys, TG_KEY_PRE_TOKENIZER, named, p->err)) &&
           tg_tokenizer_load(p->arena, checkpoint, &request, keys, &p->outline->notices, p->err);
}

const tg_outline *tg_prepare_outline(tg_arena *arena, const tg_model *model,
                                     const tg_request *request, tg_error *err) {
    tg_companion_request needed;
    tg_companions early, companions;
    bool converts = tg_converts_language_model(model, request);
    tg_companion_request first = {.config = converts, .modules = converts, .card = converts};
    if (!tg_companions_load(arena, model->checkpoint, &first, &early, err))
        return NULL;
    tg_outline *outline = tg_outline_begin(arena, model, request, &early, &needed, err);
    if (!outline || !tg_companions_load(arena, model->checkpoint, &needed, &companions, err))
        return NULL;
    const preparer p = {arena, outline, request, err};
    if (outline->main->component == TG_LANGUAGE_MODEL &&
        !load_tokenizer(&p, &needed, &companions.vocabulary))
        return NULL;
    return tg_outline_finish(arena, outline, request, &companions, err) &&
                   tg_check_dropped_copies(arena, outline, err)
               ? outline
               : NULL;
}
