#include "policy/keys/value.h"

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/text.h"
#include "read/json/parse.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NO_TYPE TG_VALUE_TYPE_COUNT

// The names that always mean one type.
static const char *const type_names[TG_VALUE_TYPE_COUNT] = {
    [TG_VALUE_U8] = "u8",      [TG_VALUE_I8] = "i8",     [TG_VALUE_U16] = "u16",
    [TG_VALUE_I16] = "i16",    [TG_VALUE_U32] = "u32",   [TG_VALUE_I32] = "i32",
    [TG_VALUE_U64] = "u64",    [TG_VALUE_I64] = "i64",   [TG_VALUE_F32] = "f32",
    [TG_VALUE_F64] = "f64",    [TG_VALUE_BOOL] = "bool", [TG_VALUE_STRING] = "str",
    [TG_VALUE_ARRAY] = "json",
};

typedef struct {
    tg_arena *arena;
    const char *key;
    tg_error *err;
    tg_buffer bytes;
    TG_LIST(tg_json_token) elements;
    size_t tokens_seen;
} parser;

static bool is_signed(tg_value_type type) {
    return type == TG_VALUE_I8 || type == TG_VALUE_I16 || type == TG_VALUE_I32 ||
           type == TG_VALUE_I64;
}

static bool is_integer(tg_value_type type) {
    return is_signed(type) || type == TG_VALUE_U8 || type == TG_VALUE_U16 || type == TG_VALUE_U32 ||
           type == TG_VALUE_U64;
}

static bool is_real(tg_value_type type) {
    return type == TG_VALUE_F32 || type == TG_VALUE_F64;
}

static uint64_t largest_of(tg_value_type type) {
    return UINT64_MAX >> (64 - 8 * tg_value_width(type) + is_signed(type));
}

// Whether the `length` bytes at `text` are a decimal integer that the type holds.
static bool read_integer(const char *text, size_t length, tg_value_type type, uint64_t *bits) {
    bool negative = *text == '-';
    uint64_t magnitude = 0;
    for (size_t i = negative; i < length; i++)
        if (text[i] < '0' || text[i] > '9' || !tg_checked_multiply(magnitude, 10, &magnitude) ||
            !tg_checked_add(magnitude, (uint64_t)(text[i] - '0'), &magnitude))
            return false;
    *bits = negative ? 0 - magnitude : magnitude;
    return length > negative && (is_signed(type) || !negative) &&
           magnitude <= largest_of(type) + negative;
}

static bool put_integer(parser *p, const char *text, size_t length, tg_value_type type) {
    uint64_t bits;
    if (!read_integer(text, length, type, &bits))
        return tg_fail(p->err, TG_ERROR_USAGE,
                       "--set %s: '%.*s' is not a whole number that fits the %zu bits of %s; give "
                       "one from %" PRId64 " to %" PRIu64 ", or name another type",
                       p->key, (int)length, text, 8 * tg_value_width(type), type_names[type],
                       is_signed(type) ? -(int64_t)largest_of(type) - 1 : 0, largest_of(type));
    tg_buffer_le(&p->bytes, tg_value_width(type), bits);
    return true;
}

static bool put_real(parser *p, const char *text, size_t length, tg_value_type type) {
    char *end;
    errno = 0;
    double number = type == TG_VALUE_F32 ? strtof(text, &end) : strtod(text, &end);
    bool rounds_to_zero = number == 0 && errno == ERANGE;
    if (length == 0 || end != text + length || !isfinite(number) || rounds_to_zero)
        return tg_fail(p->err, TG_ERROR_USAGE,
                       "--set %s: '%.*s' is not a finite number that fits the %zu bits of %s; give "
                       "one such as 0.5 or 1e-6",
                       p->key, (int)length, text, 8 * tg_value_width(type), type_names[type]);
    if (type == TG_VALUE_F32)
        tg_buffer_append(&p->bytes, &(float){(float)number}, sizeof(float));
    else
        tg_buffer_append(&p->bytes, &number, sizeof number);
    return true;
}

static bool put_number(parser *p, const char *text, size_t length, tg_value_type type) {
    return is_real(type) ? put_real(p, text, length, type) : put_integer(p, text, length, type);
}

static bool put_bool(parser *p, const char *text) {
    bool on = tg_equal_ignoring_case(text, "true") || strcmp(text, "1") == 0;
    tg_buffer_le(&p->bytes, 1, on);
    return on || tg_equal_ignoring_case(text, "false") || strcmp(text, "0") == 0 ||
           tg_fail(p->err, TG_ERROR_USAGE, "--set %s: give true or false after bool:, not '%s'",
                   p->key, text);
}

// GGUF has no null and no objects, and ggml loads no array of arrays.
static bool collect_element(void *context, tg_json_token token, tg_error *err) {
    parser *p = context;
    bool first = p->tokens_seen++ == 0;
    if (first ? *token.text == '[' : *token.text == ',' || *token.text == ']')
        return true;
    if (first || token.kind == TG_JSON_PUNCTUATION || *token.text == 'n' ||
        (p->elements.count > 0 && token.kind != p->elements.items[0].kind))
        return tg_fail(err, TG_ERROR_USAGE,
                       "--set %s: it must be one array, all of strings, all of numbers or all of "
                       "true and false",
                       p->key);
    tg_json_token *added = TG_PUSH(p->arena, &p->elements, err);
    if (added)
        *added = token;
    return added != NULL;
}

static bool all_fit(const parser *p, tg_value_type type) {
    uint64_t bits;
    for (size_t i = 0; i < p->elements.count; i++)
        if (!read_integer(p->elements.items[i].text, p->elements.items[i].length, type, &bits))
            return false;
    return true;
}

static bool all_whole(const parser *p) {
    for (size_t i = 0; i < p->elements.count; i++)
        if (strspn(p->elements.items[i].text, "-0123456789") < p->elements.items[i].length)
            return false;
    return true;
}

// New arrays of numbers are I32 or F32, the types that llama.cpp and ComfyUI-GGUF read.
static tg_value_type choose_element_type(const parser *p, tg_value_type existing) {
    if (p->elements.count == 0)
        return existing < NO_TYPE ? existing : TG_VALUE_STRING;
    if (p->elements.items[0].kind != TG_JSON_NUMBER)
        return p->elements.items[0].kind == TG_JSON_STRING ? TG_VALUE_STRING : TG_VALUE_BOOL;
    if (is_real(existing))
        return existing;
    if (!all_whole(p))
        return TG_VALUE_F32;
    if (is_integer(existing))
        return existing;
    return all_fit(p, TG_VALUE_I32)                                ? TG_VALUE_I32
           : all_fit(p, TG_VALUE_U64) && !all_fit(p, TG_VALUE_I64) ? TG_VALUE_U64
                                                                   : TG_VALUE_I64;
}

static bool put_element(parser *p, tg_json_token token, tg_value_type type) {
    if (type == TG_VALUE_BOOL)
        return put_bool(p, *token.text == 't' ? "true" : "false");
    if (type != TG_VALUE_STRING)
        return put_number(p, token.text, token.length, type);
    const char *text = tg_json_token_string(p->arena, token, p->err);
    if (!text)
        return false;
    tg_buffer_le(&p->bytes, 8, strlen(text));
    tg_buffer_text(&p->bytes, text);
    return true;
}

static bool put_array(parser *p, const char *text, tg_value_type existing) {
    const char *what = tg_arena_format(p->arena, p->err, "--set %s", p->key);
    if (!what)
        return false;
    if (!tg_json_scan(text, strlen(text), TG_JSON_STRICT, what, collect_element, p, p->err))
        return p->err->code != TG_ERROR_MEMORY &&
               tg_fail(p->err, TG_ERROR_USAGE,
                       "%s; write it as 'KEY=json:[\"a\", \"b\"]', in quotes that keep the shell "
                       "from changing it",
                       p->err->message);
    tg_value_type type = choose_element_type(p, existing);
    tg_buffer_le(&p->bytes, 4, type);
    tg_buffer_le(&p->bytes, 8, p->elements.count);
    for (size_t i = 0; i < p->elements.count; i++)
        if (!put_element(p, p->elements.items[i], type))
            return false;
    return true;
}

static tg_value_type choose_type(const char *typed, const tg_pair *existing) {
    bool wants_signed = tg_starts_with(typed, "int:");
    if (wants_signed || tg_starts_with(typed, "uint:")) {
        if (existing && is_integer(existing->type))
            return existing->type;
        return wants_signed ? TG_VALUE_I32 : TG_VALUE_U32;
    }
    for (int type = 0; type < NO_TYPE; type++)
        if (tg_starts_with(typed, type_names[type]) && typed[strlen(type_names[type])] == ':')
            return (tg_value_type)type;
    return tg_starts_with(typed, "float:") ? TG_VALUE_F32 : NO_TYPE;
}

const char *tg_key_value_text(const char *typed) {
    return choose_type(typed, NULL) == NO_TYPE ? typed : strchr(typed, ':') + 1;
}

bool tg_key_value_parse(tg_arena *arena, const char *key, const char *typed,
                        const tg_pair *existing, tg_pair *pair, tg_error *err) {
    tg_value_type type = choose_type(typed, existing);
    if (type == NO_TYPE)
        type = existing ? existing->type : TG_VALUE_STRING;
    const char *text = tg_key_value_text(typed);
    *pair = (tg_pair){key, type, text, strlen(text)};
    if (type == TG_VALUE_STRING)
        return true;
    bool was_array = existing && existing->type == TG_VALUE_ARRAY;
    parser p = {.arena = arena, .key = key, .err = err};
    bool ok = type == TG_VALUE_BOOL ? put_bool(&p, text)
              : type == TG_VALUE_ARRAY
                  ? put_array(&p, text,
                              was_array ? (tg_value_type)tg_load_le(existing->bytes, 4) : NO_TYPE)
                  : put_number(&p, text, strlen(text), type);
    pair->size = p.bytes.size;
    pair->bytes = ok ? tg_buffer_finish(&p.bytes, arena, err) : NULL;
    tg_buffer_free(&p.bytes);
    return pair->bytes != NULL;
}

bool tg_key_value_check(const char *key, const char *typed, tg_error *err) {
    static const uint8_t doubles[4] = {TG_VALUE_F64};
    tg_pair widest = {.type = tg_starts_with(typed, "int:-") ? TG_VALUE_I64 : TG_VALUE_U64}, pair;
    if (tg_starts_with(typed, "json:"))
        widest = (tg_pair){key, TG_VALUE_ARRAY, doubles, sizeof doubles};
    tg_arena scratch = {0};
    bool ok = tg_key_value_text(typed) == typed ||
              tg_key_value_parse(&scratch, key, typed, &widest, &pair, err);
    tg_arena_free(&scratch);
    return ok;
}
