// The tokenizer that some text encoders need inside their file, as a tensor of bytes.
#include "policy/arrange/common/arrangement.h"
#include "read/companions/companions.h"
#include "read/container/container.h"
#include "read/tokenizer/vocabulary.h"

// Only a config shows that the folder is this model's own, rather than a folder of downloads.
static bool add_from_folder(tg_arrangement *a, const tg_tokenizer *tokenizer) {
    const tg_checkpoint *checkpoint = a->model->checkpoint;
    const char *config, *path;
    if (!tokenizer->file || checkpoint->container == TG_GGUF)
        return true;
    if (!tg_find_companion(a->scratch, checkpoint, "config.json", &config, a->err) ||
        !tg_find_companion(a->scratch, checkpoint, tokenizer->file, &path, a->err))
        return false;
    if (!config || !path)
        return true;
    const tg_source *file = tg_source_open(a->arena, checkpoint->log, path, a->err);
    tg_raw_tensor *raw = file ? TG_NEW(a->arena, tg_raw_tensor, 1, a->err) : NULL;
    if (!raw)
        return false;
    *raw = (tg_raw_tensor){.type = TG_U8, .shape = {1, {file->size}}, .file = file};
    return tg_add_raw_tensor(a, tokenizer->tensor, raw);
}

bool tg_add_tokenizer_tensor(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    const tg_tokenizer *tokenizer = &outline->main->family->tokenizer;
    const char *prefix = outline->main->output_prefix;
    // Runtimes look for it only in a file that holds the text encoder alone.
    if (!tokenizer->tensor || !prefix || prefix[0])
        return true;
    if (!tg_take_from_donor(a, tokenizer->tensor))
        return false;
    if (!tg_outline_has(outline, tokenizer->tensor) && !add_from_folder(a, tokenizer))
        return false;
    size_t position = tg_index_find(&outline->index, tokenizer->tensor);
    if (position == TG_NOT_FOUND || !tokenizer->listed ||
        tg_metadata_find(&outline->metadata, TG_KEY_TOKENS))
        return true;
    const tg_raw_tensor *raw = tg_values_origin(&outline->tensors.items[position].values)->raw;
    return tg_vocabulary_from_sentencepiece(a->arena, raw, &outline->metadata, a->err);
}
