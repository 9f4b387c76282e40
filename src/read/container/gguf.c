// GGUF, versions 2 and 3:
//
//     "GGUF", u32 version, u64 tensor count, u64 key count
//     each key:     string, u32 type, value
//     each tensor:  string, u32 rank, u64 extents (the row's first), u32 type, u64 offset
//     padding to the alignment, then the data
//
// A string is a u64 length and its bytes. What only some loaders refuse (long names, more than four
// dimensions, gaps in the data) is read, and left for `verify` to report.
#include "base/bytes.h"
#include "read/container/gguf_fields.h"
#include "read/container/reader.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_ALIGNMENT = 32,
    SMALLEST_PAIR_BYTES = 8 + 4 + 1,
    SMALLEST_TENSOR_BYTES = 8 + 4 + 4 + 8,
};

static bool recognises(const tg_head *head) {
    return memcmp(head->bytes, "GGUF", 4) == 0;
}

static bool read_version(tg_stream *stream, tg_error *err) {
    const char *path = stream->file->path;
    uint64_t version;
    if (!tg_stream_skip(stream, 4, err) || !tg_stream_le(stream, 4, &version, err))
        return false;
    if (version == 2 << 24 || version == 3 << 24)
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: it is a big-endian GGUF file; use the little-endian release", path);
    return version == 2 || version == 3 ||
           tg_fail(err, TG_ERROR_MALFORMED,
                   "%s: it claims GGUF version %" PRIu64 ", but only 2 and 3 are in use; convert "
                   "the original checkpoint instead",
                   path, version);
}

// Checks that `count` items of `size` bytes fit in the rest of the file, and within the header
// limit.
static bool header_has_room(const tg_stream *stream, uint64_t count, uint64_t size, tg_error *err) {
    return tg_stream_expect(stream, count, size, err) &&
           tg_check_limit(stream->file->path, "bytes of header", stream->position + count * size,
                          TG_MAX_HEADER_BYTES, err);
}

static char *read_bytes(tg_arena *arena, tg_stream *stream, uint64_t size, tg_error *err) {
    if (!header_has_room(stream, 1, size, err))
        return NULL;
    char *bytes = tg_arena_alloc(arena, (size_t)size + 1, 1, err);
    return bytes && tg_stream_read(stream, bytes, (size_t)size, err) ? bytes : NULL;
}

static char *read_name(tg_arena *arena, tg_stream *stream, tg_error *err) {
    uint64_t size;
    if (!tg_stream_le(stream, 8, &size, err))
        return NULL;
    char *name = size <= TG_LONGEST_KEY ? tg_arena_alloc(arena, (size_t)size + 1, 1, err) : NULL;
    if (name && !tg_stream_read(stream, name, (size_t)size, err))
        return NULL;
    if (size > TG_LONGEST_KEY || (name && strlen(name) != size)) {
        tg_error_set(err, TG_ERROR_MALFORMED,
                     "%s: the name near byte %" PRIu64 " is too long or holds a NUL; " TG_DAMAGED,
                     stream->file->path, stream->position);
        return NULL;
    }
    return name;
}

bool tg_gguf_read_value_type(tg_stream *stream, const char *key, tg_value_type *type,
                             tg_error *err) {
    uint64_t number;
    if (!tg_stream_le(stream, 4, &number, err))
        return false;
    if (number >= TG_VALUE_TYPE_COUNT)
        return tg_fail(err, TG_ERROR_MALFORMED,
                       "%s: the key '%s' has the unknown type %" PRIu64 "; " TG_DAMAGED,
                       stream->file->path, key, number);
    *type = (tg_value_type)number;
    return true;
}

// Finds the size of the array that comes next, and leaves the stream at the array's start.
static bool measure_array(tg_stream *stream, const char *key, uint64_t *size, tg_error *err) {
    uint64_t start = stream->position;
    tg_value_type type;
    uint64_t count;
    if (!tg_gguf_read_value_type(stream, key, &type, err) || !tg_stream_le(stream, 8, &count, err))
        return false;
    // The specification allows these, but its reference reader does not.
    if (type == TG_VALUE_ARRAY)
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: the key '%s' is an array of arrays, which ggml does not load; convert "
                       "the original checkpoint instead",
                       stream->file->path, key);
    bool strings = type == TG_VALUE_STRING;
    if (!header_has_room(stream, count, strings ? 8 : tg_value_width(type), err))
        return false;
    stream->position += count * tg_value_width(type);
    for (uint64_t length; strings && count > 0; count--)
        if (!tg_stream_le(stream, 8, &length, err) || !tg_stream_skip(stream, length, err))
            return false;
    *size = stream->position - start;
    stream->position = start;
    return true;
}

bool tg_gguf_read_key(tg_arena *arena, tg_stream *stream, const tg_metadata *earlier, tg_pair *pair,
                      tg_error *err) {
    const char *key = pair->key = read_name(arena, stream, err);
    if (!key)
        return false;
    if (!*key || tg_metadata_find(earlier, key))
        return tg_fail(err, TG_ERROR_MALFORMED, "%s: the key '%s' is %s; " TG_DAMAGED,
                       stream->file->path, key, *key ? "listed twice" : "empty");
    return tg_gguf_read_value_type(stream, key, &pair->type, err);
}

static bool read_pair(tg_reading *reading, tg_stream *stream, tg_error *err) {
    tg_pair pair;
    if (!tg_gguf_read_key(reading->arena, stream, &reading->header.metadata, &pair, err))
        return false;
    uint64_t size = tg_value_width(pair.type);
    if ((pair.type == TG_VALUE_STRING && !tg_stream_le(stream, 8, &size, err)) ||
        (pair.type == TG_VALUE_ARRAY && !measure_array(stream, pair.key, &size, err)))
        return false;
    pair.bytes = read_bytes(reading->arena, stream, size, err);
    pair.size = (size_t)size;
    return pair.bytes && tg_metadata_set(reading->arena, &reading->header.metadata, pair, err);
}

bool tg_gguf_find_alignment(const char *path, const tg_metadata *metadata, uint64_t *alignment,
                            tg_error *err) {
    const tg_pair *pair = tg_metadata_find(metadata, TG_KEY_ALIGNMENT);
    *alignment = DEFAULT_ALIGNMENT;
    if (pair)
        *alignment = pair->type == TG_VALUE_U32 ? tg_load_le(pair->bytes, 4) : 0;
    return (*alignment > 0 && (*alignment & (*alignment - 1)) == 0) ||
           tg_fail(err, TG_ERROR_MALFORMED,
                   "%s: general.alignment is not a power of two held as UINT32; " TG_DAMAGED, path);
}

// The offset that this reads is still relative to the start of the data.
static bool read_tensor_fields(tg_stream *stream, tg_raw_tensor *raw, tg_error *err) {
    const char *path = stream->file->path;
    uint64_t rank;
    uint64_t type;
    if (!tg_stream_le(stream, 4, &rank, err))
        return false;
    if (rank > TG_MAX_RANK)
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw->name,
                              "%" PRIu64 " dimensions is past the limit of %d; " TG_DAMAGED, rank,
                              TG_MAX_RANK);
    raw->shape.rank = (unsigned)rank;
    while (rank-- > 0)
        if (!tg_stream_le(stream, 8, &raw->shape.extents[rank], err))
            return false;
    if (!tg_stream_le(stream, 4, &type, err) || !tg_stream_le(stream, 8, &raw->offset, err))
        return false;
    raw->type = tg_type_from_gguf((uint32_t)type);
    if (raw->type == TG_TYPE_NONE)
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw->name,
                              "its type, number %" PRIu64 ", is unknown; the file is damaged, or "
                              "comes from a fork or a later version of ggml",
                              type);
    if (!tg_shape_within_limit(&raw->shape) || raw->offset > UINT64_MAX / 2)
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw->name,
                              "its shape %s or its offset is impossibly large; " TG_DAMAGED,
                              tg_format_shape(&raw->shape).text);
    return tg_shape_row_length(&raw->shape) % tg_type_of(raw->type)->block_values == 0 ||
           tg_fail_tensor(err, TG_ERROR_MALFORMED, path, raw->name,
                          "its rows of %" PRIu64 " values don't divide into %s blocks; convert the "
                          "original checkpoint again",
                          tg_shape_row_length(&raw->shape), tg_type_name(raw->type));
}

static bool read_tensor(tg_reading *reading, tg_stream *stream, tg_error *err) {
    tg_arena scratch = {0};
    tg_raw_tensor raw = {.name = read_name(&scratch, stream, err)};
    bool ok = raw.name && header_has_room(stream, 0, 0, err) &&
              read_tensor_fields(stream, &raw, err) && tg_reading_add(reading, raw, err);
    tg_arena_free(&scratch);
    return ok;
}

bool tg_gguf_read_counts(tg_stream *stream, uint64_t *tensor_count, uint64_t *key_count,
                         tg_error *err) {
    const char *path = stream->file->path;
    return read_version(stream, err) && tg_stream_le(stream, 8, tensor_count, err) &&
           tg_stream_le(stream, 8, key_count, err) &&
           tg_stream_expect(stream, *tensor_count, SMALLEST_TENSOR_BYTES, err) &&
           tg_stream_expect(stream, *key_count, SMALLEST_PAIR_BYTES, err) &&
           tg_check_limit(path, "tensors", *tensor_count, TG_MAX_TENSORS, err) &&
           tg_check_limit(path, "metadata keys", *key_count, TG_MAX_METADATA_KEYS, err);
}

static bool read_gguf(tg_reading *reading, tg_error *err) {
    tg_raw_tensors *tensors = reading->tensors;
    const tg_source *file = reading->header.file;
    tg_stream stream = {.file = file};
    uint64_t tensor_count;
    uint64_t key_count;
    if (!tg_gguf_read_counts(&stream, &tensor_count, &key_count, err))
        return false;
    for (uint64_t i = 0; i < key_count; i++)
        if (!read_pair(reading, &stream, err))
            return false;
    uint64_t alignment;
    if (!tg_gguf_find_alignment(file->path, &reading->header.metadata, &alignment, err))
        return false;
    size_t first = tensors->count;
    for (uint64_t i = 0; i < tensor_count; i++)
        if (!read_tensor(reading, &stream, err))
            return false;

    reading->header.data_start = tg_round_up(stream.position, alignment);
    uint64_t end = 0;
    for (size_t i = first; i < tensors->count; i++) {
        tg_raw_tensor *raw = &tensors->items[i];
        raw->offset += reading->header.data_start;
        end = tg_max(end, raw->offset + tg_raw_size(raw));
    }
    return tg_check_length(file, end, err);
}

const tg_container_reader tg_gguf_reader = {"gguf", recognises, read_gguf};
