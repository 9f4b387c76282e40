// The GGUF metadata keys that give a tensor's true shape and its rotation.
#include "read/quantized/scheme.h"

#include "base/bytes.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool tg_gguf_key_is_storage(const char *key) {
    static const char *const keys[] = {
        TG_KEY_ROTATION_MAP, TG_KEY_ALIGNMENT,     TG_KEY_SPLIT_NUMBER,
        TG_KEY_SPLIT_COUNT,  TG_KEY_SPLIT_TENSORS,
    };
    return tg_is_one_of(key, keys, TG_COUNT(keys)) || tg_starts_with(key, TG_KEY_TRUE_SHAPE) ||
           tg_starts_with(key, TG_KEY_LAYER_CONFIG);
}

static bool parse_shape(const tg_pair *pair, tg_shape *shape) {
    if (pair->type != TG_VALUE_ARRAY)
        return false;
    tg_cursor cursor = {.next = pair->bytes, .left = pair->size};
    tg_value_type type = (tg_value_type)tg_cursor_le(&cursor, 4);
    uint64_t rank = tg_cursor_le(&cursor, 8);
    bool integers = type == TG_VALUE_I32 || type == TG_VALUE_U32 || type == TG_VALUE_I64 ||
                    type == TG_VALUE_U64;
    if (!integers || rank > TG_MAX_RANK)
        return false;
    *shape = (tg_shape){.rank = (unsigned)rank};
    for (unsigned i = 0; i < shape->rank; i++)
        shape->extents[i] = tg_cursor_le(&cursor, tg_value_width(type));
    return tg_shape_within_limit(shape);
}

static bool apply_true_shape(const tg_metadata *metadata, tg_tensor *tensor, tg_error *err) {
    size_t position = tg_index_find_joined(&metadata->index, TG_KEY_TRUE_SHAPE,
                                           strlen(TG_KEY_TRUE_SHAPE), tensor->name);
    if (position == TG_NOT_FOUND)
        return true;
    tg_shape shape;
    if (!parse_shape(&metadata->pairs.items[position], &shape) ||
        tg_shape_count(&shape) != tg_shape_count(&tensor->shape))
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, tensor->raw->file->path, tensor->name,
                              "its " TG_KEY_TRUE_SHAPE "* key does not match its stored shape %s; "
                              "convert the original checkpoint again",
                              tg_format_shape(&tensor->shape).text);
    // A scheme has set the shape to which its scales and its rotation apply.
    if (tensor->plain_type == TG_TYPE_NONE && !tg_shape_equal(&shape, &tensor->shape))
        return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, tensor->raw->file->path, tensor->name,
                              "it has both a scale and a " TG_KEY_TRUE_SHAPE "* key that reshapes "
                              "it; convert the original checkpoint instead");
    tensor->shape = shape;
    return true;
}

static bool apply_rotation(tg_arena *arena, tg_model *model, const char *entry, tg_error *err) {
    const char *colon = strrchr(entry, ':');
    char *end = NULL;
    uint64_t group = colon ? strtoull(colon + 1, &end, 10) : 0;
    size_t position = colon && *end == '\0'
                          ? tg_index_find_joined(&model->index, entry, (size_t)(colon - entry), "")
                          : TG_NOT_FOUND;
    if (position == TG_NOT_FOUND || model->tensors.items[position].rotation != 0 ||
        model->tensors.items[position].plain_type == TG_TYPE_NONE ||
        tg_type_is_integer(model->tensors.items[position].plain_type))
        return tg_fail(
            err, TG_ERROR_MALFORMED,
            "%s: " TG_KEY_ROTATION_MAP " has the entry '%s', but each entry must name a "
            "different weight of the file, with its group size; convert the checkpoint again",
            model->checkpoint->path, entry);
    tg_tensor *tensor = &model->tensors.items[position];
    tensor->format = tg_arena_format(arena, err, "%s-convrot", tensor->format);
    return tensor->format && tg_tensor_set_rotation(tensor, group, err);
}

bool tg_gguf_keys_apply(tg_arena *arena, tg_model *model, tg_error *err) {
    const tg_metadata *metadata = &model->checkpoint->metadata;
    for (size_t i = 0; i < model->tensors.count; i++)
        if (!apply_true_shape(metadata, &model->tensors.items[i], err))
            return false;

    const tg_pair *map = tg_metadata_find(metadata, TG_KEY_ROTATION_MAP);
    if (!map)
        return true;
    if (map->type != TG_VALUE_STRING || strlen(map->bytes) != map->size)
        return tg_fail(err, TG_ERROR_MALFORMED,
                       "%s: " TG_KEY_ROTATION_MAP " is not text; convert the checkpoint again",
                       model->checkpoint->path);
    char *entries = tg_arena_text(arena, map->bytes, map->size, err);
    if (!entries)
        return false;
    for (size_t start = 0, length; start < map->size; start += length + 1) {
        length = strcspn(entries + start, ";");
        entries[start + length] = '\0';
        if (length > 0 && !apply_rotation(arena, model, entries + start, err))
            return false;
    }
    return true;
}
