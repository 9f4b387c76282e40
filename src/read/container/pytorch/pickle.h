// Python's pickle format, read as data. A pickle is a program that builds objects by calling
// functions. This reader calls nothing: it records each call and its arguments.
#ifndef TG_READ_CONTAINER_PYTORCH_PICKLE_H
#define TG_READ_CONTAINER_PYTORCH_PICKLE_H

#include "base/arena.h"

#include <stdint.h>

typedef enum {
    TG_PICKLED_OTHER, // None, a bool, a float, bytes, a very large integer
    TG_PICKLED_INTEGER,
    TG_PICKLED_TEXT,
    TG_PICKLED_GLOBAL, // a class or function; `text` is "module.name"
    TG_PICKLED_TUPLE,
    TG_PICKLED_LIST,       // or a set
    TG_PICKLED_PERSISTENT, // a reference to data outside the pickle; `arguments` is its id
    // A dictionary, or the result of `callee(*arguments)`. An OrderedDict is both.
    TG_PICKLED_OBJECT,
} tg_pickled_kind;

// Values may be shared, and may contain themselves.
typedef struct tg_pickled {
    tg_pickled_kind kind;
    uint32_t id; // unique within its pickle, and less than the pickle's `value_count`
    union {
        int64_t integer;
        const char *text;
        struct {
            const struct tg_pickled *callee, *arguments; // NULL for a plain dictionary
            // NULL, or lists: what was set as its attributes, and what was appended to it.
            struct tg_pickled *state, *appended;
        };
    };
    TG_LIST(struct tg_pickled *) items; // its elements, or an object's keys and values in turn
} tg_pickled;

typedef struct {
    const tg_pickled *root;
    size_t value_count;
} tg_pickle;

// Reads a pickle of protocol 2 to 5. `path` is for messages.
bool tg_pickle_parse(tg_arena *arena, const uint8_t *bytes, size_t size, const char *path,
                     tg_pickle *pickle, tg_error *err);

#endif
