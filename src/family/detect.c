#include "family/detect.h"

#include "base/pattern.h"

#include <string.h>

const tg_tensor *tg_evidence_tensor(const tg_evidence *evidence, const char *local_name) {
    const tg_model *model = evidence->model;
    size_t position =
        tg_index_find_joined(&model->index, evidence->prefix, strlen(evidence->prefix), local_name);
    return position == TG_NOT_FOUND ? NULL : &model->tensors.items[position];
}

static bool tensor_fits(const tg_clue *clue, const tg_tensor *tensor) {
    if (!tensor)
        return false;
    uint64_t rows = tensor->shape.rank > 0 ? tensor->shape.extents[0] : 1;
    return (!clue->rows || rows == clue->rows) &&
           (!clue->rows_multiple_of || rows % clue->rows_multiple_of == 0);
}

static bool has_label(const tg_model *model, const char *label) {
    const char *found = tg_metadata_string(&model->metadata, TG_KEY_ARCHITECTURE);
    return found && strcmp(found, label) == 0;
}

static bool meets(const tg_evidence *evidence, const tg_clue *clue) {
    // A GGUF file is no longer in the folder that it came from, whatever its folder is called.
    bool gguf = evidence->model->checkpoint->container == TG_GGUF;
    return (!clue->tensor || tensor_fits(clue, tg_evidence_tensor(evidence, clue->tensor))) &&
           (!clue->folder || (!gguf && tg_pattern_matches(clue->folder, evidence->folder))) &&
           (!clue->label || (gguf && has_label(evidence->model, clue->label)));
}

static bool matches(const tg_signature *signature, const tg_evidence *evidence) {
    for (size_t i = 0; i < signature->count; i++) {
        const tg_clues *clues = &signature->items[i];
        size_t met = 0;
        while (met < clues->count && meets(evidence, &clues->items[met]))
            met++;
        if (met == clues->count)
            return true;
    }
    return false;
}

bool tg_family_matches(const tg_family *family, const tg_evidence *evidence,
                       const tg_name_layout **layout) {
    for (size_t i = 0; i < family->layouts.count; i++) {
        *layout = &family->layouts.items[i];
        if (matches(&(*layout)->detect, evidence))
            return true;
    }
    *layout = NULL;
    return matches(&family->detect, evidence);
}
