// Reading a file's header field by field, when its length is not known beforehand.
#ifndef TG_READ_CONTAINER_STREAM_H
#define TG_READ_CONTAINER_STREAM_H

#include "read/source/source.h"

// Set `file` and `position`, and zero the rest. Going past the end is TG_ERROR_TRUNCATED.
typedef struct {
    const tg_source *file;
    uint64_t position;
    uint64_t buffer_start;
    size_t buffer_size;
    uint8_t buffer[8192];
} tg_stream;

bool tg_stream_skip(tg_stream *stream, uint64_t size, tg_error *err);
bool tg_stream_read(tg_stream *stream, void *bytes, size_t size, tg_error *err);
// A little-endian unsigned integer of `width` bytes.
bool tg_stream_le(tg_stream *stream, size_t width, uint64_t *value, tg_error *err);
// Fails unless `count` items of `size` bytes could follow. Call it before trusting a count from the
// file.
bool tg_stream_expect(const tg_stream *stream, uint64_t count, uint64_t size, tg_error *err);

#endif
