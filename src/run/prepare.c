#include "run/prepare.h"

#include "arrange/arrange.h"
#include "tokenizer/tokenizer.h"

// With --set, the user may name a pre-tokenizer that togguf does not know.
static bool load_tokenizer(tg_arena *arena, tg_outline *outline, const tg_request *request,
                           uint64_t token_count, tg_metadata *keys, tg_error *err) {
    const char *named = tg_key_edits_string(&request->edits, TG_KEY_PRE_TOKENIZER);
    return (!named || tg_metadata_set_string(arena, keys, TG_KEY_PRE_TOKENIZER, named, err)) &&
           tg_tokenizer_load(arena, outline->model->checkpoint, token_count, keys,
                             &outline->notices, err);
}

const tg_outline *tg_prepare_outline(tg_arena *arena, const tg_model *model,
                                     const tg_request *request, tg_error *err) {
    tg_companion_request needed;
    tg_companions early, companions;
    bool converts = tg_converts_language_model(model, request);
    tg_companion_request first = {.config = converts, .modules = converts};
    if (!tg_companions_load(arena, model->checkpoint, &first, &early, err))
        return NULL;
    tg_outline *outline = tg_outline_begin(arena, model, request, &early, &needed, err);
    return outline && tg_companions_load(arena, model->checkpoint, &needed, &companions, err) &&
                   (needed.token_count == 0 ||
                    load_tokenizer(arena, outline, request, needed.token_count,
                                   &companions.vocabulary, err)) &&
                   tg_outline_finish(arena, outline, request, &companions, err)
               ? outline
               : NULL;
}
