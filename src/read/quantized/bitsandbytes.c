// bitsandbytes' NF4 and FP4. The weight is flattened into nibbles, each an index into a table of
// levels, and every block of nibbles has a scale. Blocks run across the ends of rows. In a "nested"
// layer the scales are themselves bytes, with a table, block scales and an offset of their own.
#include "read/quantized/packed.h"

typedef struct {
    float levels[16];
    uint64_t block;
    const tg_raw_tensor *scales;
    // Only when nested.
    const tg_raw_tensor *nested_levels, *nested_scales;
    uint64_t nested_block;
    float nested_offset;
} sidecars;

static uint64_t blocks_of(uint64_t count, uint64_t block) {
    return tg_round_up(count, block) / block;
}

static bool parse_state(const cJSON *json, tg_shape *shape, sidecars *joined) {
    const cJSON *extents = tg_json_member(json, "shape");
    if (!cJSON_IsArray(extents) || cJSON_GetArraySize(extents) > TG_MAX_RANK)
        return false;
    *shape = (tg_shape){0};
    for (const cJSON *extent = extents->child; extent; extent = extent->next)
        if (!tg_json_whole_number(extent, &shape->extents[shape->rank++]))
            return false;
    const cJSON *offset = tg_json_member(json, "nested_offset");
    if (offset) {
        if (!cJSON_IsNumber(offset) ||
            !tg_json_whole_number(tg_json_member(json, "nested_blocksize"),
                                  &joined->nested_block) ||
            joined->nested_block == 0)
            return false;
        joined->nested_offset = (float)offset->valuedouble;
    }
    return tg_shape_within_limit(shape) &&
           tg_json_whole_number(tg_json_member(json, "blocksize"), &joined->block) &&
           joined->block > 0;
}

static bool join_state(tg_layer *layer, sidecars *joined, tg_error *err) {
    tg_tensor *tensor = layer->tensor;
    bool nf4 = tg_layer_find(layer, TG_NF4_STATE) != NULL;
    const tg_raw_tensor *state = tg_layer_claim(layer, nf4 ? TG_NF4_STATE : TG_FP4_STATE);
    tensor->format = nf4 ? "nf4" : "fp4";
    tg_arena scratch = {0};
    const cJSON *json = tg_config_tensor_parse(&scratch, state, err);
    // The packed weight may have any dtype, so only its size in bytes is checked.
    bool ok =
        json && ((parse_state(json, &tensor->shape, joined) &&
                  blocks_of(tg_shape_count(&tensor->shape), 2) == tg_raw_size(tensor->raw)) ||
                 tg_layer_fail(
                     layer, err, TG_ERROR_MALFORMED,
                     "'%s' does not give a shape and a block size that fit the weight; " TG_DAMAGED,
                     state->name));
    tg_arena_free(&scratch);
    return ok;
}

static bool join(tg_layer *layer, tg_error *err) {
    sidecars *joined = TG_NEW(layer->arena, sidecars, 1, err);
    if (!joined || !join_state(layer, joined, err))
        return false;
    layer->tensor->scheme_state = joined;
    const tg_raw_tensor *levels = tg_layer_require_floats(layer, "weight.quant_map", 16, err);
    if (!levels ||
        !tg_read_floats(layer->decoder, levels, levels->type, 0, 16, joined->levels, err))
        return false;
    uint64_t blocks = blocks_of(tg_shape_count(&layer->tensor->shape), joined->block);
    joined->scales = tg_layer_require(layer, "weight.absmax", blocks, err);
    if (!joined->scales)
        return false;
    if (joined->nested_block == 0)
        return tg_layer_check_float(layer, joined->scales, err);
    if (joined->scales->type != TG_U8)
        return tg_layer_fail_mismatch(layer, joined->scales, err);
    joined->nested_levels = tg_layer_require_floats(layer, "weight.nested_quant_map", 256, err);
    if (!joined->nested_levels)
        return false;
    joined->nested_scales = tg_layer_require_floats(layer, "weight.nested_absmax",
                                                    blocks_of(blocks, joined->nested_block), err);
    return joined->nested_scales != NULL;
}

static bool read_nested_scales(const tg_span *span, const sidecars *joined, tg_error *err) {
    tg_decoder *decoder = span->decoder;
    tg_span blocks = {decoder, span->tensor, span->first / joined->block,
                      tg_groups_touched(span, joined->block)};
    float levels[256];
    float *outer = decoder->factors + TG_MAX_SPAN;
    tg_sidecar table = {
        .raw = joined->nested_levels, .type = joined->nested_levels->type, .role = TG_SCALE_LEVELS};
    tg_group_values nested =
        tg_groups_in_order(joined->nested_scales, TG_OUTER_SCALES, joined->nested_block);
    const uint8_t *codes = tg_sidecar_view(decoder, TG_GROUP_SCALES, joined->scales, blocks.first,
                                           blocks.first + blocks.count, err);
    if (!codes || !tg_sidecar_read(decoder, &table, 0, 256, levels, err) ||
        !tg_read_groups(&blocks, &nested, outer, err))
        return false;
    for (tg_segment part = {0}; tg_next_segment(&blocks, joined->nested_block, &part);)
        for (size_t i = part.offset; i < part.offset + part.count; i++)
            decoder->factors[i] = levels[codes[i]] * outer[part.index] + joined->nested_offset;
    return true;
}

static bool decode(const tg_span *span, float *values, tg_error *err) {
    const sidecars *joined = span->tensor->scheme_state;
    tg_group_values blocks = tg_groups_in_order(joined->scales, TG_GROUP_SCALES, joined->block);
    if (!tg_read_nibbles(span, TG_HIGH_NIBBLE_FIRST, joined->levels, values, err) ||
        !(joined->nested_block ? read_nested_scales(span, joined, err)
                               : tg_read_groups(span, &blocks, span->decoder->factors, err)))
        return false;
    tg_apply_factors(span, TG_GROUP_MULTIPLY, joined->block, values);
    return true;
}

const tg_scheme tg_bitsandbytes_scheme = {.join = join, .decode = decode};
