// Writing JSON straight into a buffer: for a large plan, a cJSON tree would take ten times as much
// memory as the text.
#ifndef TG_BASE_JSON_WRITER_H
#define TG_BASE_JSON_WRITER_H

#include "base/buffer.h"

// Each appends one member, or with a NULL `key` one element, and the comma that it needs.

// `bracket` is '{' or '[', and '}' or ']' to close.
void tg_json_open(tg_buffer *out, const char *key, char bracket);
void tg_json_close(tg_buffer *out, char bracket);

// NULL is written as null, and a byte that is not UTF-8 as U+FFFD.
void tg_json_string(tg_buffer *out, const char *key, const char *text);
void tg_json_integer(tg_buffer *out, const char *key, uint64_t value);
// Nine digits, enough for any f32. NaN and infinity are written as null.
void tg_json_real(tg_buffer *out, const char *key, double value);
void tg_json_bool(tg_buffer *out, const char *key, bool value);
void tg_json_integers(tg_buffer *out, const char *key, const uint64_t *values, size_t count);
// Text that is already JSON.
void tg_json_verbatim(tg_buffer *out, const char *key, const char *json);

// The member "error", with the code's name and the message.
void tg_json_error(tg_buffer *out, tg_error_code code, const char *message);

#endif
