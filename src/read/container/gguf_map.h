// Where the parts of a GGUF file are, for copying them. Unlike the reader of models, this takes any
// tensor type, arrays of arrays and a header of any size, and holds only the start of each value.
#ifndef TG_READ_CONTAINER_GGUF_MAP_H
#define TG_READ_CONTAINER_GGUF_MAP_H

#include "read/source/source.h"
#include "tensor/metadata.h"

enum {
    TG_GGUF_KEY_COUNT_OFFSET = 16
};

typedef struct {
    tg_metadata metadata; // a long value is cut short, and is then followed by a NUL
    // Where each key starts, and then where the list of tensors does.
    uint64_t *key_offsets;
    uint64_t header_end; // of the list of tensors, before the padding
    uint64_t alignment;
    uint64_t data_start; // may be past the end of a file that has no tensors
    uint64_t tensor_count;
} tg_gguf_map;

// Fails if the file is not GGUF, or is damaged or truncated.
bool tg_gguf_map_read(tg_arena *arena, const tg_source *file, tg_gguf_map *map, tg_error *err);

#endif
