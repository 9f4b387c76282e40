#include "read/container/gguf_map.h"

#include "base/bytes.h"
#include "read/container/gguf_fields.h"
#include "read/container/reader.h"

#include <string.h>

enum {
    HELD_VALUE_BYTES = 64 << 10,
    DEEPEST_ARRAY = 16
};

static bool skip_values(tg_stream *stream, const char *key, tg_value_type type, uint64_t count,
                        unsigned depth, tg_error *err) {
    size_t width = tg_value_width(type);
    if (!tg_stream_expect(stream, count, width > 0 ? width : 8, err) ||
        !tg_check_limit(stream->file->path, "levels of arrays", depth, DEEPEST_ARRAY, err))
        return false;
    stream->position += count * width;
    for (; width == 0 && count > 0; count--) {
        tg_value_type element = TG_VALUE_U8; // a string is a length and that many bytes
        uint64_t length;
        if ((type == TG_VALUE_ARRAY && !tg_gguf_read_value_type(stream, key, &element, err)) ||
            !tg_stream_le(stream, 8, &length, err) ||
            !skip_values(stream, key, element, length, depth + 1, err))
            return false;
    }
    return true;
}

static bool map_pair(tg_arena *arena, tg_stream *stream, tg_metadata *metadata, tg_error *err) {
    tg_pair pair;
    if (!tg_gguf_read_key(arena, stream, metadata, &pair, err))
        return false;
    uint64_t start = stream->position + (pair.type == TG_VALUE_STRING ? 8 : 0);
    if (!skip_values(stream, pair.key, pair.type, 1, 0, err))
        return false;
    uint64_t end = stream->position;
    pair.size = (size_t)tg_min(end - start, HELD_VALUE_BYTES);
    void *bytes = tg_arena_alloc(arena, pair.size + 1, 1, err);
    stream->position = start;
    if (!bytes || !tg_stream_read(stream, bytes, pair.size, err))
        return false;
    stream->position = end;
    pair.bytes = bytes;
    return tg_metadata_set(arena, metadata, pair, err);
}

// Raises `*data_size` to cover the tensor. Of one whose type is unknown, only the start is known.
static bool map_tensor(tg_stream *stream, uint64_t *data_size, tg_error *err) {
    uint64_t length, rank, values = 1, type_number, end;
    if (!tg_stream_le(stream, 8, &length, err) || !tg_stream_skip(stream, length, err) ||
        !tg_stream_le(stream, 4, &rank, err) || !tg_stream_expect(stream, rank, 8, err))
        return false;
    bool possible = true;
    for (uint64_t extent; rank > 0; rank--) {
        if (!tg_stream_le(stream, 8, &extent, err))
            return false;
        possible &= tg_checked_multiply(values, extent, &values);
    }
    if (!tg_stream_le(stream, 4, &type_number, err) || !tg_stream_le(stream, 8, &end, err))
        return false;
    if (!possible || values > TG_MAX_VALUES || end > UINT64_MAX / 2)
        return tg_fail(err, TG_ERROR_MALFORMED,
                       "%s: a tensor's shape or offset is impossibly large; " TG_DAMAGED,
                       stream->file->path);
    tg_type type = tg_type_from_gguf((uint32_t)type_number);
    end += type == TG_TYPE_NONE ? values > 0 : tg_type_bytes(type, values);
    *data_size = tg_max(*data_size, end);
    return true;
}

bool tg_gguf_map_read(tg_arena *arena, const tg_source *file, tg_gguf_map *map, tg_error *err) {
    *map = (tg_gguf_map){0};
    tg_head head;
    if (!tg_head_read(file, &head, err))
        return false;
    if (!tg_gguf_reader.recognises(&head))
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: it is not a GGUF file; for a checkpoint, give --set and --unset to "
                       "togguf convert",
                       file->path);
    tg_stream stream = {.file = file};
    uint64_t key_count, data_size = 0;
    if (!tg_gguf_read_counts(&stream, &map->tensor_count, &key_count, err))
        return false;
    map->key_offsets = TG_NEW(arena, uint64_t, (size_t)key_count + 1, err);
    if (!map->key_offsets)
        return false;
    map->key_offsets[0] = stream.position;
    for (uint64_t i = 0; i < key_count; i++) {
        if (!map_pair(arena, &stream, &map->metadata, err))
            return false;
        map->key_offsets[i + 1] = stream.position;
    }
    if (!tg_gguf_find_alignment(file->path, &map->metadata, &map->alignment, err))
        return false;
    for (uint64_t i = 0; i < map->tensor_count; i++)
        if (!map_tensor(&stream, &data_size, err))
            return false;
    map->header_end = stream.position;
    map->data_start = tg_round_up(stream.position, map->alignment);
    return data_size == 0 || tg_check_length(file, map->data_start + data_size, err);
}
