// Error reporting. A function that can fail takes a tg_error, fills it and returns false or
// NULL. A message names the file, the tensor if there is one, the cause and the remedy:
//
//     model.safetensors: tensor 'a.weight': it is int8 but has no scale; download the file again
#ifndef TG_BASE_ERROR_H
#define TG_BASE_ERROR_H

#include <stdbool.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define TG_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define TG_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

#define TG_COUNT(array) (sizeof(array) / sizeof((array)[0]))

// The names of these codes appear in JSON output and never change.
typedef enum {
    TG_OK,
    TG_ERROR_USAGE,       // an option or argument is wrong
    TG_ERROR_IO,          // the system refused to open, read or write
    TG_ERROR_MEMORY,      // an allocation failed
    TG_ERROR_TRUNCATED,   // the file ends early
    TG_ERROR_MALFORMED,   // the file breaks the rules of its format
    TG_ERROR_NOT_A_MODEL, // a web page, a pointer file, a LoRA
    TG_ERROR_UNSUPPORTED, // well formed, but not something that togguf converts
    TG_ERROR_LIMIT,       // past a stated limit
    TG_ERROR_DONOR,       // the donor is needed, or does not match
    TG_ERROR_POLICY,      // a policy or job file is wrong, or a rule or --max-size can't be met
    TG_ERROR_NON_FINITE,  // a source tensor holds NaN or infinity
    TG_ERROR_EXISTS,      // the output is already there
    TG_ERROR_INTERRUPTED, // the caller asked to stop
    TG_ERROR_REFUSED,     // a notice says that the file would be wrong
    TG_ERROR_VERIFY,      // verification failed
    TG_ERROR_STRICT,      // a warning under --strict
} tg_error_code;

typedef struct {
    tg_error_code code;
    char message[4096];
} tg_error;

// Use the tg_fail macros, which also evaluate to false in a way that compilers and static analysers
// can see. A line break in an argument becomes a space.
void tg_error_set(tg_error *err, tg_error_code code, const char *format, ...) TG_PRINTF(3, 4);
void tg_error_set_tensor(tg_error *err, tg_error_code code, const char *path, const char *tensor,
                         const char *format, ...) TG_PRINTF(5, 6);

// Adds a line to the message, as far as there is room.
void tg_error_add_line(tg_error *err, const char *line);

static inline bool tg_failed(void) {
    return false;
}

// tg_fail(err, code, format, ...). The arguments may include err->message, to add context to it.
#define tg_fail(...) (tg_error_set(__VA_ARGS__), tg_failed())
// tg_fail_tensor(err, code, path, tensor, format, ...) starts with "PATH: tensor 'NAME': ".
#define tg_fail_tensor(...) (tg_error_set_tensor(__VA_ARGS__), tg_failed())
#define tg_fail_memory(err)                                                                        \
    tg_fail(err, TG_ERROR_MEMORY, "out of memory; close other programs or lower --threads")
#define tg_fail_interrupted(err)                                                                   \
    tg_fail(err, TG_ERROR_INTERRUPTED, "interrupted; nothing unfinished was left on disk")

// Whether the cause lies with this machine or its user, rather than in a file's contents.
static inline bool tg_error_is_of_machine(const tg_error *err) {
    return err->code == TG_ERROR_IO || err->code == TG_ERROR_MEMORY ||
           err->code == TG_ERROR_INTERRUPTED;
}

const char *tg_error_code_name(tg_error_code code);

#endif
