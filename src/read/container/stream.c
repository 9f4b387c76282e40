#include "read/container/stream.h"

#include "base/bytes.h"
#include "read/container/reader.h"

#include <string.h>

bool tg_stream_expect(const tg_stream *stream, uint64_t count, uint64_t size, tg_error *err) {
    uint64_t end;
    if (!tg_checked_multiply(count, size, &end) || !tg_checked_add(stream->position, end, &end) ||
        end > TG_MAX_VALUES * sizeof(double))
        return tg_fail(err, TG_ERROR_MALFORMED,
                       "%s: its header gives an impossible length; " TG_DAMAGED,
                       stream->file->path);
    return tg_check_length(stream->file, end, err);
}

bool tg_stream_skip(tg_stream *stream, uint64_t size, tg_error *err) {
    if (!tg_stream_expect(stream, 1, size, err))
        return false;
    stream->position += size;
    return true;
}

bool tg_stream_read(tg_stream *stream, void *bytes, size_t size, tg_error *err) {
    uint64_t start = stream->position;
    if (!tg_stream_skip(stream, size, err))
        return false;
    if (size > sizeof stream->buffer)
        return tg_source_read(stream->file, start, bytes, size, err);
    if (start < stream->buffer_start || start + size > stream->buffer_start + stream->buffer_size) {
        size_t fill = (size_t)tg_min(sizeof stream->buffer, stream->file->size - start);
        stream->buffer_size = 0;
        if (!tg_source_read(stream->file, start, stream->buffer, fill, err))
            return false;
        stream->buffer_start = start;
        stream->buffer_size = fill;
    }
    memcpy(bytes, stream->buffer + (start - stream->buffer_start), size);
    return true;
}

bool tg_stream_le(tg_stream *stream, size_t width, uint64_t *value, tg_error *err) {
    uint8_t bytes[sizeof *value] = {0};
    if (!tg_stream_read(stream, bytes, width, err))
        return false;
    *value = tg_load_le(bytes, width);
    return true;
}
