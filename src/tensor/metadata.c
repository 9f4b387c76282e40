#include "tensor/metadata.h"

#include "base/bytes.h"

#include <string.h>

size_t tg_value_width(tg_value_type type) {
    static const uint8_t widths[TG_VALUE_TYPE_COUNT] = {
        [TG_VALUE_U8] = 1,  [TG_VALUE_I8] = 1,  [TG_VALUE_BOOL] = 1, [TG_VALUE_U16] = 2,
        [TG_VALUE_I16] = 2, [TG_VALUE_U32] = 4, [TG_VALUE_I32] = 4,  [TG_VALUE_F32] = 4,
        [TG_VALUE_U64] = 8, [TG_VALUE_I64] = 8, [TG_VALUE_F64] = 8,
    };
    return widths[type];
}

const tg_pair *tg_metadata_find(const tg_metadata *metadata, const char *key) {
    size_t position = tg_index_find(&metadata->index, key);
    return position == TG_NOT_FOUND ? NULL : &metadata->pairs.items[position];
}

const char *tg_metadata_string(const tg_metadata *metadata, const char *key) {
    const tg_pair *pair = tg_metadata_find(metadata, key);
    return pair && pair->type == TG_VALUE_STRING ? pair->bytes : NULL;
}

const tg_pair *tg_metadata_find_hyperparameter(const tg_metadata *metadata,
                                               const char *architecture, const char *suffix) {
    size_t position =
        tg_index_find_joined(&metadata->index, architecture, strlen(architecture), suffix);
    return position == TG_NOT_FOUND ? NULL : &metadata->pairs.items[position];
}

uint64_t tg_metadata_hyperparameter(const tg_metadata *metadata, const char *architecture,
                                    const char *suffix) {
    const tg_pair *pair = tg_metadata_find_hyperparameter(metadata, architecture, suffix);
    bool count = pair && (pair->type == TG_VALUE_U32 || pair->type == TG_VALUE_I32);
    return count ? tg_load_le(pair->bytes, sizeof(uint32_t)) : 0;
}

bool tg_is_projector_metadata(const tg_metadata *metadata) {
    const char *architecture = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    return architecture && strcmp(architecture, "clip") == 0;
}

bool tg_is_llama_cpp_metadata(const tg_metadata *metadata) {
    const char *architecture = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    return architecture &&
           (tg_is_projector_metadata(metadata) ||
            tg_metadata_find_hyperparameter(metadata, architecture, TG_KEY_BLOCK_COUNT));
}

bool tg_metadata_set(tg_arena *arena, tg_metadata *metadata, tg_pair pair, tg_error *err) {
    if (!pair.key)
        return false;
    size_t position = tg_index_find(&metadata->index, pair.key);
    if (position == TG_NOT_FOUND) {
        position = metadata->pairs.count;
        if (!TG_PUSH(arena, &metadata->pairs, err) ||
            !tg_index_put(arena, &metadata->index, pair.key, position, err))
            return false;
    }
    metadata->pairs.items[position] = pair;
    return true;
}

bool tg_metadata_set_all(tg_arena *arena, tg_metadata *metadata, const tg_metadata *more,
                         tg_error *err) {
    for (size_t i = 0; i < more->pairs.count; i++)
        if (!tg_metadata_set(arena, metadata, more->pairs.items[i], err))
            return false;
    return true;
}

bool tg_metadata_set_string(tg_arena *arena, tg_metadata *metadata, const char *key,
                            const char *text, tg_error *err) {
    return text && tg_metadata_set(arena, metadata,
                                   (tg_pair){key, TG_VALUE_STRING, text, strlen(text)}, err);
}

bool tg_metadata_set_integer(tg_arena *arena, tg_metadata *metadata, const char *key,
                             tg_value_type type, int64_t value, tg_error *err) {
    size_t width = tg_value_width(type);
    void *bytes = tg_arena_alloc(arena, width, 1, err);
    if (!bytes)
        return false;
    tg_store_le(bytes, width, (uint64_t)value);
    return tg_metadata_set(arena, metadata, (tg_pair){key, type, bytes, width}, err);
}

bool tg_metadata_set_f32(tg_arena *arena, tg_metadata *metadata, const char *key, float value,
                         tg_error *err) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return tg_metadata_set_integer(arena, metadata, key, TG_VALUE_F32, bits, err);
}

bool tg_metadata_set_i32_array(tg_arena *arena, tg_metadata *metadata, const char *key,
                               const int32_t *values, size_t count, tg_error *err) {
    size_t size = 12 + 4 * count;
    uint8_t *bytes = tg_arena_alloc(arena, size, 1, err);
    if (!bytes)
        return false;
    tg_store_le(bytes, 4, TG_VALUE_I32);
    tg_store_le(bytes + 4, 8, count);
    for (size_t i = 0; i < count; i++)
        tg_store_le(bytes + 12 + 4 * i, 4, (uint32_t)values[i]);
    return tg_metadata_set(arena, metadata, (tg_pair){key, TG_VALUE_ARRAY, bytes, size}, err);
}
