#include "base/buffer.h"

#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Returns where `size` more bytes go, with their terminator already in place, or NULL.
static char *extend(tg_buffer *buffer, size_t size) {
    buffer->failed |= size > SIZE_MAX / 4 - buffer->size;
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->size + size + 1;
    if (needed > buffer->capacity) {
        size_t capacity = needed + needed / 2 + 64;
        char *moved = realloc(buffer->bytes, capacity);
        if (!moved) {
            buffer->failed = true;
            return NULL;
        }
        buffer->bytes = moved;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
    return buffer->bytes + buffer->size - size;
}

void tg_buffer_append(tg_buffer *buffer, const void *bytes, size_t size) {
    char *end = extend(buffer, size);
    if (end && size > 0)
        memcpy(end, bytes, size);
}

void tg_buffer_text(tg_buffer *buffer, const char *text) {
    tg_buffer_append(buffer, text, strlen(text));
}

void tg_buffer_format(tg_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = extend(buffer, length < 0 ? SIZE_MAX : (size_t)length);
    if (!end)
        return;
    va_start(arguments, format);
    (void)vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void tg_buffer_le(tg_buffer *buffer, size_t width, uint64_t value) {
    char *end = extend(buffer, width);
    if (end)
        tg_store_le(end, width, value);
}

void tg_buffer_pad(tg_buffer *buffer, size_t alignment, char fill) {
    size_t padding = (size_t)tg_round_up(buffer->size, alignment) - buffer->size;
    char *end = extend(buffer, padding);
    if (end)
        memset(end, fill, padding);
}

char *tg_buffer_finish(tg_buffer *buffer, tg_arena *arena, tg_error *err) {
    if (!extend(buffer, 0)) {
        tg_buffer_free(buffer);
        (void)tg_fail_memory(err);
        return NULL;
    }
    char *bytes = buffer->bytes;
    *buffer = (tg_buffer){0};
    return tg_arena_defer(arena, free, bytes, err) ? bytes : NULL;
}

void tg_buffer_truncate(tg_buffer *buffer, size_t size) {
    buffer->size = size;
    buffer->failed = false;
    if (buffer->bytes)
        buffer->bytes[size] = '\0';
}

void tg_buffer_free(tg_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (tg_buffer){0};
}
