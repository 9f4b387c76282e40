// Bytes appended piece by piece. A zeroed tg_buffer is empty. A failed allocation is remembered
// and later appends do nothing, so a writer checks once, at the end.
#ifndef TG_BASE_BUFFER_H
#define TG_BASE_BUFFER_H

#include "base/arena.h"

#include <stdint.h>

typedef struct {
    char *bytes; // NULL until something is appended, then always followed by a NUL
    size_t size, capacity;
    bool failed;
} tg_buffer;

void tg_buffer_append(tg_buffer *buffer, const void *bytes, size_t size);
void tg_buffer_text(tg_buffer *buffer, const char *text);
void tg_buffer_format(tg_buffer *buffer, const char *format, ...) TG_PRINTF(2, 3);
// `value` as a little-endian integer of `width` bytes.
void tg_buffer_le(tg_buffer *buffer, size_t width, uint64_t value);
// Appends `fill` until the size is a multiple of `alignment`.
void tg_buffer_pad(tg_buffer *buffer, size_t alignment, char fill);

// Hands the NUL-terminated bytes to `arena` and empties the buffer. NULL if any append failed.
char *tg_buffer_finish(tg_buffer *buffer, tg_arena *arena, tg_error *err);
// Goes back to an earlier size, at which no append had failed.
void tg_buffer_truncate(tg_buffer *buffer, size_t size);
void tg_buffer_free(tg_buffer *buffer);

#endif
