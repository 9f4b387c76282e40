// A hash table from names to positions in the caller's array. A zeroed tg_index is empty.
#ifndef TG_BASE_INDEX_H
#define TG_BASE_INDEX_H

#include "base/arena.h"

#include <stdint.h>

#define TG_NOT_FOUND SIZE_MAX

typedef struct {
    struct tg_index_slot *slots;
    size_t count, capacity;
} tg_index;

// Makes room for `count` names in all, so that the table does not have to grow repeatedly.
bool tg_index_reserve(tg_arena *arena, tg_index *index, size_t count, tg_error *err);
// Adds `name`, which must outlive the index, or replaces its position.
bool tg_index_put(tg_arena *arena, tg_index *index, const char *name, size_t position,
                  tg_error *err);
// The position of `name`, or TG_NOT_FOUND.
size_t tg_index_find(const tg_index *index, const char *name);
// The same for the name made of the first `stem_length` bytes of `stem`, then `suffix`.
size_t tg_index_find_joined(const tg_index *index, const char *stem, size_t stem_length,
                            const char *suffix);

// FNV-1a. Start from TG_HASH_START, or continue from an earlier result.
#define TG_HASH_START UINT64_C(14695981039346656037)
uint64_t tg_hash(uint64_t hash, const void *bytes, size_t size);

#endif
