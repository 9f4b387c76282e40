#include "plan/supplies.h"

#include "base/text.h"
#include "os/path.h"

#include <string.h>

bool tg_find_beside(tg_outliner *o, const char *name, const char **path) {
    *path =
        tg_path_beside(o->scratch, o->model->checkpoint->headers.items[0].file->path, name, o->err);
    if (!*path)
        return false;
    if (tg_path_probe(*path) != TG_PATH_FILE)
        *path = NULL;
    return true;
}

bool tg_take_from_donor(tg_outliner *o, const char *name) {
    const tg_model *donor = o->request->donor;
    size_t position = donor ? tg_index_find(&donor->index, name) : TG_NOT_FOUND;
    return position == TG_NOT_FOUND || tg_items_add(o, name, &donor->tensors.items[position]);
}

bool tg_take_raw(tg_outliner *o, tg_raw_tensor raw) {
    struct supplied {
        tg_raw_tensor raw;
        tg_tensor tensor;
    } *held = TG_NEW(o->arena, struct supplied, 1, o->err);
    if (!held)
        return false;
    held->raw = raw;
    held->tensor = tg_tensor_plain(&held->raw);
    return tg_items_add(o, raw.name, &held->tensor);
}

// Whether the key describes the file that it is in, which the output is not.
static bool is_stale(const tg_outliner *o, const char *key) {
    static const char *const keys[] = {"", TG_KEY_FILE_TYPE, TG_KEY_QUANTIZATION_VERSION};
    for (size_t i = 0; i < TG_COUNT(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    // A safetensors file's metadata would otherwise pass its own strings off as these.
    return tg_starts_with(key, TG_KEY_OWN_PREFIX) ||
           (!o->request->safetensors &&
            (strcmp(key, TG_KEY_ARCHITECTURE) == 0 || strcmp(key, TG_KEY_NAME) == 0));
}

static bool inherit_metadata(tg_outliner *o, const tg_model *from) {
    for (size_t i = 0; i < from->metadata.pairs.count; i++) {
        tg_pair pair = from->metadata.pairs.items[i];
        bool fits = !o->request->safetensors || pair.type == TG_VALUE_STRING;
        if (fits && !is_stale(o, pair.key) &&
            !tg_metadata_set(o->arena, &o->outline->metadata, pair, o->err))
            return false;
    }
    return true;
}

// Only a config shows that the folder is this model's own, rather than a pile of downloads.
static bool take_tokenizer_file(tg_outliner *o, const tg_tokenizer *tokenizer) {
    const char *config, *path;
    if (!tg_find_beside(o, "config.json", &config) || !tg_find_beside(o, tokenizer->file, &path))
        return false;
    if (!config || !path || o->model->checkpoint->container == TG_GGUF)
        return true;
    path = tg_arena_text(o->arena, path, strlen(path), o->err);
    const tg_source *file =
        path ? tg_source_open(o->arena, o->model->checkpoint->log, path, o->err) : NULL;
    return file && tg_take_raw(o, (tg_raw_tensor){.name = tokenizer->tensor,
                                                  .type = TG_U8,
                                                  .shape = {1, {file->size}},
                                                  .file = file});
}

static bool supply_tokenizer(tg_outliner *o) {
    const tg_outline *outline = o->outline;
    const tg_part *part = outline->main_part;
    const tg_tokenizer *tokenizer = &part->family->tokenizer;
    if (!tokenizer->tensor || !part->output_prefix || part->output_prefix[0])
        return true;
    if (!tg_outline_has(outline, tokenizer->tensor) && !tg_take_from_donor(o, tokenizer->tensor))
        return false;
    if (!tg_outline_has(outline, tokenizer->tensor) && !take_tokenizer_file(o, tokenizer))
        return false;
    size_t position = tg_index_find(&outline->index, tokenizer->tensor);
    return !tokenizer->listed || position == TG_NOT_FOUND ||
           tg_metadata_find(&outline->metadata, TG_KEY_TOKENS) ||
           tg_vocabulary_from_sentencepiece(o, outline->items.items[position].pieces->tensor->raw);
}

bool tg_supplies_gather(tg_outliner *o) {
    const tg_model *donor = o->request->donor;
    bool acestep = !o->faithful && o->outline->main_part->family->engine != TG_ENGINE_DIFFUSION;
    if (donor && !((!acestep || tg_acestep_check_donor(o)) && tg_donor_compare(o) &&
                   inherit_metadata(o, donor)))
        return false;
    return inherit_metadata(o, o->model) &&
           (o->faithful || (acestep ? tg_acestep_supply(o) : supply_tokenizer(o)));
}
