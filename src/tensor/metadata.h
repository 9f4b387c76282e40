// Key-value pairs in GGUF's terms. A safetensors file's metadata is held as strings.
#ifndef TG_TENSOR_METADATA_H
#define TG_TENSOR_METADATA_H

#include "base/arena.h"
#include "base/index.h"
#include "tensor/keys.h"

#include <stdint.h>

// GGUF's own numbers.
typedef enum {
    TG_VALUE_U8,
    TG_VALUE_I8,
    TG_VALUE_U16,
    TG_VALUE_I16,
    TG_VALUE_U32,
    TG_VALUE_I32,
    TG_VALUE_F32,
    TG_VALUE_BOOL,
    TG_VALUE_STRING,
    TG_VALUE_ARRAY,
    TG_VALUE_U64,
    TG_VALUE_I64,
    TG_VALUE_F64,
    TG_VALUE_TYPE_COUNT
} tg_value_type;

typedef struct {
    const char *key;
    tg_value_type type;
    // The value as GGUF stores it after its type, so that any value can be carried from file to
    // file; an array starts with its element type and count. A string is its text alone, and is
    // followed by a NUL that `size` does not count.
    const void *bytes;
    size_t size;
} tg_pair;

// Keeps the order in which keys were first set. Zeroed, it is empty.
typedef struct {
    TG_LIST(tg_pair) pairs;
    tg_index index;
} tg_metadata;

// The size of a number or bool; 0 for a string or an array.
size_t tg_value_width(tg_value_type type);

const tg_pair *tg_metadata_find(const tg_metadata *metadata, const char *key);
// NULL unless the key is there and holds a string.
const char *tg_metadata_string(const tg_metadata *metadata, const char *key);

// The key that is named by an architecture and a suffix, such as TG_KEY_BLOCK_COUNT, or NULL.
const tg_pair *tg_metadata_find_hyperparameter(const tg_metadata *metadata,
                                               const char *architecture, const char *suffix);
// Its value. 0 if it is missing, or is not one integer of 32 bits.
uint64_t tg_metadata_hyperparameter(const tg_metadata *metadata, const char *architecture,
                                    const char *suffix);

// Whether these are the keys of one of llama.cpp's vision projectors (mmproj).
bool tg_is_projector_metadata(const tg_metadata *metadata);
// Whether they are those of any llama.cpp file.
bool tg_is_llama_cpp_metadata(const tg_metadata *metadata);

// Each adds the key or replaces its value. Keys, `pair.bytes` and `text` are not copied; a NULL key
// or text counts as an allocation that failed and filled `err`.
bool tg_metadata_set(tg_arena *arena, tg_metadata *metadata, tg_pair pair, tg_error *err);
bool tg_metadata_set_all(tg_arena *arena, tg_metadata *metadata, const tg_metadata *more,
                         tg_error *err);
bool tg_metadata_set_string(tg_arena *arena, tg_metadata *metadata, const char *key,
                            const char *text, tg_error *err);
// `type` is an integer type or TG_VALUE_BOOL.
bool tg_metadata_set_integer(tg_arena *arena, tg_metadata *metadata, const char *key,
                             tg_value_type type, int64_t value, tg_error *err);
bool tg_metadata_set_f32(tg_arena *arena, tg_metadata *metadata, const char *key, float value,
                         tg_error *err);
bool tg_metadata_set_i32_array(tg_arena *arena, tg_metadata *metadata, const char *key,
                               const int32_t *values, size_t count, tg_error *err);

#endif
