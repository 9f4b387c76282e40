// Matches the family's patterns against each tensor, once for all the plans of an outline.
#include "base/bytes.h"
#include "base/text.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/detect/layers.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_CAUTIOUS_SIDE = 64,
    // Quantizing a matrix of at most this many values saves too little to be worth the error.
    TINY_VALUES = 1024,
    LARGEST_BLOCK_NUMBER = 1000000,
};

static bool is_tokenizer(const tg_output_tensor *tensor) {
    tg_type type = tg_values_origin(&tensor->values)->plain_type;
    const tg_tokenizer *tokenizer = &tensor->submodel->family->tokenizer;
    const char *own = tokenizer->widened ? NULL : tokenizer->tensor;
    if (type != TG_U8 && type != TG_I8)
        return false;
    return tg_ends_with(tensor->name, "spiece_model") ||
           tg_ends_with(tensor->name, "tekken_model") ||
           (own && strcmp(tensor->local_name, own) == 0);
}

static tg_use find_use(const tg_outline *outline, const tg_output_tensor *tensor) {
    const tg_family *family = tensor->submodel->family;
    const char *name = tensor->local_name;
    tg_type stored = tg_values_origin(&tensor->values)->plain_type;
    uint64_t count = tg_shape_count(&tensor->shape);

    if (stored != TG_TYPE_NONE && tg_type_is_integer(stored))
        return is_tokenizer(tensor) ? TG_USE_TOKENIZER : TG_USE_INTEGERS;
    if (tg_patterns_match(&outline->engine->only_bf16, name))
        return TG_USE_ONLY_BF16;
    if (tg_patterns_match(&outline->engine->only_f32, name))
        return TG_USE_ONLY_F32;
    bool one_row = tensor->shape.rank > 2 && count == tg_shape_row_length(&tensor->shape);
    if (tensor->shape.rank < 2 || count == 0 ||
        (one_row && outline->conventions.sees_row_as_vector))
        return TG_USE_VECTOR;
    if (!(tg_ends_with(name, ".weight") || strcmp(name, "weight") == 0) ||
        tg_patterns_match(&family->parameters, name))
        return TG_USE_PARAMETER;
    if (tensor->shape.rank == 2 || tg_patterns_match(&family->stacks, name))
        return tg_patterns_match(&family->floats, name) ? TG_USE_UNQUANTIZED_MATRIX : TG_USE_LINEAR;
    return tensor->shape.rank == 4 ? TG_USE_CONV2D : TG_USE_CONV;
}

static bool is_protected(const tg_outline *outline, const tg_output_tensor *tensor) {
    const tg_family *family = tensor->submodel->family;
    if (tensor->prefers_f16 || tg_patterns_match(&family->protect, tensor->local_name))
        return true;
    // The family's patterns miss the names of a naming that togguf can't translate.
    const tg_naming *naming = tensor->submodel->naming;
    if ((family->cautious || (naming && naming->renames.count == 0)) &&
        (!tg_is_in_numbered_block(tensor->local_name) ||
         tg_min(tensor->shape.extents[0], tensor->shape.extents[1]) < SMALLEST_CAUTIOUS_SIDE))
        return true;
    return tg_shape_count(&tensor->shape) <= TINY_VALUES &&
           !outline->conventions.quantizes_tiny_matrices;
}

static bool is_hazard(const tg_outline *outline, const tg_output_tensor *tensor) {
    // The denoiser, which is submodel 0, says whether the VAE that comes with it is at risk.
    const tg_family *first = outline->submodels.items[0].family;
    return tg_patterns_match(&tensor->submodel->family->hazards, tensor->local_name) ||
           (tensor->component == TG_VAE &&
            tg_patterns_match(&first->vae_hazards, tensor->local_name));
}

static void classify(const tg_outline *outline, tg_output_tensor *tensor) {
    const tg_family *family = tensor->submodel->family;
    const char *number = tg_find_block_number(tensor->local_name);
    tensor->block =
        number ? (int32_t)tg_min(strtoull(number, NULL, 10), LARGEST_BLOCK_NUMBER) : TG_NO_BLOCK;
    tensor->use = find_use(outline, tensor);
    tensor->component = tensor->submodel->component;
    if (tg_patterns_match(&family->roles[TG_ROLE_VISION], tensor->local_name))
        tensor->component = TG_VISION_ENCODER;
    tensor->role =
        tensor->use == TG_USE_LINEAR ? tg_family_role(family, tensor->local_name) : TG_ROLE_OTHER;
    if (tensor->use > TG_USE_PARAMETER) // its type depends only on its use
        return;
    tensor->prefers_f16 = tg_patterns_match(&family->f16, tensor->local_name);
    tensor->is_protected = is_protected(outline, tensor);
    tensor->hazard = tensor->use != TG_USE_PARAMETER && is_hazard(outline, tensor);
}

// By role, then from both ends of the stack of blocks inwards, where errors matter most.
static uint64_t sensitivity_key(const tg_output_tensor *tensor, size_t position) {
    uint64_t block = tensor->block == TG_NO_BLOCK ? 0 : (uint64_t)tensor->block;
    uint64_t last = tg_max(tensor->submodel->block_count, block + 1) - 1;
    return (uint64_t)tensor->role << 56 | tg_min(block, last - block) << 32 | position;
}

static int compare_keys(const void *left, const void *right) {
    uint64_t x = *(const uint64_t *)left, y = *(const uint64_t *)right;
    return (x > y) - (x < y);
}

static bool assign_priorities(tg_arrangement *a) {
    tg_output_tensor *tensors = a->outline->tensors.items;
    size_t count = a->outline->tensors.count;
    uint64_t *keys = TG_NEW(a->scratch, uint64_t, count, a->err);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = sensitivity_key(&tensors[i], i);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        tensors[(uint32_t)keys[i]].priority = (uint32_t)i;
    return true;
}

bool tg_classify_tensors(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    uint32_t *seen = TG_NEW(a->scratch, uint32_t, outline->submodels.count * TG_ROLE_COUNT, a->err);
    if (!seen)
        return false;
    for (size_t i = 0; i < outline->tensors.count; i++) {
        tg_output_tensor *tensor = &outline->tensors.items[i];
        classify(outline, tensor);
        if (tensor->use != TG_USE_LINEAR || tensor->is_protected)
            continue;
        size_t position = (size_t)(tensor->submodel - outline->submodels.items);
        tg_submodel *submodel = &outline->submodels.items[position];
        tensor->role_rank = seen[position * TG_ROLE_COUNT + tensor->role]++;
        if (tensor->role >= TG_ROLE_VALUE && tensor->role < TG_ROLE_OTHER)
            submodel->block_count =
                (uint32_t)tg_max(submodel->block_count, (uint32_t)(tensor->block + 1));
    }
    return assign_priorities(a);
}
