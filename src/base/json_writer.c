#include "base/json_writer.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void append_escaped(tg_buffer *out, uint32_t point) {
    if (point == '"' || point == '\\')
        tg_buffer_format(out, "\\%c", (char)point);
    else if (point <= 0xFFFF)
        tg_buffer_format(out, "\\u%04" PRIx32, point);
    else // as a UTF-16 surrogate pair
        tg_buffer_format(out, "\\u%04" PRIx32 "\\u%04" PRIx32, 0xD800 + ((point - 0x10000) >> 10),
                         0xDC00 + (point & 0x3FF));
}

// Escapes more than JSON requires, since documents are printed to terminals and logs.
static void append_quoted(tg_buffer *out, const char *text) {
    tg_buffer_text(out, "\"");
    const char *end = text + strlen(text), *plain = text;
    while (text < end) {
        tg_character next = tg_character_at(text, (size_t)(end - text));
        if (!next.printable || *text == '"' || *text == '\\') {
            tg_buffer_append(out, plain, (size_t)(text - plain));
            append_escaped(out, next.code_point);
            plain = text + next.length;
        }
        text += next.length;
    }
    tg_buffer_append(out, plain, (size_t)(end - plain));
    tg_buffer_text(out, "\"");
}

static void begin(tg_buffer *out, const char *key) {
    if (out->size > 0 && out->bytes[out->size - 1] != '{' && out->bytes[out->size - 1] != '[')
        tg_buffer_text(out, ",");
    if (key) {
        append_quoted(out, key);
        tg_buffer_text(out, ":");
    }
}

void tg_json_verbatim(tg_buffer *out, const char *key, const char *json) {
    begin(out, key);
    tg_buffer_text(out, json);
}

void tg_json_open(tg_buffer *out, const char *key, char bracket) {
    begin(out, key);
    tg_buffer_append(out, &bracket, 1);
}

void tg_json_close(tg_buffer *out, char bracket) {
    tg_buffer_append(out, &bracket, 1);
}

void tg_json_string(tg_buffer *out, const char *key, const char *text) {
    begin(out, key);
    if (text)
        append_quoted(out, text);
    else
        tg_buffer_text(out, "null");
}

void tg_json_integer(tg_buffer *out, const char *key, uint64_t value) {
    begin(out, key);
    tg_buffer_format(out, "%" PRIu64, value);
}

void tg_json_real(tg_buffer *out, const char *key, double value) {
    char text[32] = "null";
    if (isfinite(value))
        (void)snprintf(text, sizeof text, "%.9g", value);
    // A program that embeds the library may have set a locale with a decimal comma.
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    tg_json_verbatim(out, key, text);
}

void tg_json_bool(tg_buffer *out, const char *key, bool value) {
    tg_json_verbatim(out, key, value ? "true" : "false");
}

void tg_json_integers(tg_buffer *out, const char *key, const uint64_t *values, size_t count) {
    tg_json_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        tg_json_integer(out, NULL, values[i]);
    tg_json_close(out, ']');
}

void tg_json_error(tg_buffer *out, tg_error_code code, const char *message) {
    tg_json_open(out, "error", '{');
    tg_json_string(out, "code", tg_error_code_name(code));
    tg_json_string(out, "message", message);
    tg_json_close(out, '}');
}
