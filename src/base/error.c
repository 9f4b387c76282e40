#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void replace_newlines(char *text) {
    while ((text = strchr(text, '\n')) != NULL)
        *text = ' ';
}

// Keeps the format's own line breaks, and turns those of the arguments into spaces, so that a name
// from a file can't start a line. The two are told apart by formatting again without the format's.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
TG_PRINTF(2, 0)
static void format_message(tg_error *result, const char *format, va_list arguments) {
    char *text = result->message;
    char one_line_format[sizeof result->message], one_line[sizeof result->message];
    (void)snprintf(one_line_format, sizeof one_line_format, "%s", format);
    replace_newlines(one_line_format);
    va_list again;
    va_copy(again, arguments);
    (void)vsnprintf(one_line, sizeof one_line, one_line_format, again);
    va_end(again);
    int length = vsnprintf(text, sizeof result->message, format, arguments);
    for (size_t i = 0; length >= 0 && text[i]; i++)
        if (one_line[i] == '\n')
            text[i] = ' ';
    if (length < 0 || (size_t)length >= sizeof result->message)
        memcpy(text + sizeof result->message - sizeof "...", "...", sizeof "...");
}
#pragma GCC diagnostic pop

void tg_error_set(tg_error *err, tg_error_code code, const char *format, ...) {
    tg_error made;
    va_list arguments;
    va_start(arguments, format);
    format_message(&made, format, arguments);
    va_end(arguments);
    err->code = code;
    memcpy(err->message, made.message, strlen(made.message) + 1);
}

void tg_error_add_line(tg_error *err, const char *line) {
    size_t length = strlen(err->message);
    (void)snprintf(err->message + length, sizeof err->message - length, "\n%s", line);
    if (err->message[length])
        replace_newlines(err->message + length + 1);
}

void tg_error_set_tensor(tg_error *err, tg_error_code code, const char *path, const char *tensor,
                         const char *format, ...) {
    char cause[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    tg_error_set(err, code, "%s: tensor '%s': %s", path, tensor, cause);
}

const char *tg_error_code_name(tg_error_code code) {
    static const char *const names[] = {
        [TG_OK] = "ok",
        [TG_ERROR_USAGE] = "usage",
        [TG_ERROR_IO] = "io",
        [TG_ERROR_MEMORY] = "memory",
        [TG_ERROR_TRUNCATED] = "truncated",
        [TG_ERROR_MALFORMED] = "malformed",
        [TG_ERROR_NOT_A_MODEL] = "not-a-model",
        [TG_ERROR_UNSUPPORTED] = "unsupported",
        [TG_ERROR_LIMIT] = "limit",
        [TG_ERROR_DONOR] = "donor",
        [TG_ERROR_POLICY] = "policy",
        [TG_ERROR_NON_FINITE] = "non-finite",
        [TG_ERROR_EXISTS] = "exists",
        [TG_ERROR_INTERRUPTED] = "interrupted",
        [TG_ERROR_REFUSED] = "refused",
        [TG_ERROR_VERIFY] = "verify",
        [TG_ERROR_STRICT] = "strict",
    };
    return names[code];
}
