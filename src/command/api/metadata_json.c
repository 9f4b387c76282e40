#include "command/api/metadata_json.h"

#include "base/bytes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void put_signed(tg_buffer *out, const char *key, int64_t value) {
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    tg_json_verbatim(out, key, text);
}

static void put_number(tg_buffer *out, const char *key, tg_value_type type, const void *bytes) {
    size_t width = tg_value_width(type);
    uint64_t bits = tg_load_le(bytes, width);
    union {
        float single;
        double twice;
    } real = {0};
    memcpy(&real, bytes, width);
    if (type == TG_VALUE_F32 || type == TG_VALUE_F64)
        tg_json_real(out, key, type == TG_VALUE_F32 ? real.single : real.twice);
    else if (type == TG_VALUE_BOOL)
        tg_json_bool(out, key, bits != 0);
    else if (type == TG_VALUE_I8 || type == TG_VALUE_I16 || type == TG_VALUE_I32 ||
             type == TG_VALUE_I64)
        put_signed(out, key, tg_load_le_signed(bytes, width));
    else
        tg_json_integer(out, key, bits);
}

// A short array of numbers is given whole, and any other, such as a vocabulary, by its length.
static void put_array(tg_buffer *out, const char *key, const tg_pair *pair) {
    enum {
        LONGEST_SHOWN = 64
    };
    tg_cursor cursor = {.next = pair->bytes, .left = pair->size};
    tg_value_type type = (tg_value_type)tg_cursor_le(&cursor, 4);
    uint64_t count = tg_cursor_le(&cursor, 8);
    size_t width = tg_value_width(type);
    if (width == 0 || count > LONGEST_SHOWN) {
        tg_json_open(out, key, '{');
        tg_json_integer(out, "length", count);
        tg_json_close(out, '}');
        return;
    }
    tg_json_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        put_number(out, NULL, type, cursor.next + i * width);
    tg_json_close(out, ']');
}

void tg_json_pair(tg_buffer *out, const char *key, const tg_pair *pair) {
    if (pair->type == TG_VALUE_STRING)
        tg_json_string(out, key, pair->bytes);
    else if (pair->type == TG_VALUE_ARRAY)
        put_array(out, key, pair);
    else
        put_number(out, key, pair->type, pair->bytes);
}
