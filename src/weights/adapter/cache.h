// Keeps in memory what the updates in use need for all their rows. Every thread shares it, and it
// lets go of the others, so an adapter of any size takes the memory of a few layers.
#ifndef TG_WEIGHTS_ADAPTER_CACHE_H
#define TG_WEIGHTS_ADAPTER_CACHE_H

#include "base/arena.h"
#include "os/thread.h"

#include <stdint.h>

typedef struct tg_update_cache tg_update_cache;

typedef struct tg_cache_slot {
    tg_arena arena; // for what is loaded
    // The rest is the cache's own.
    tg_update_cache *cache;
    uint64_t bytes;
    tg_mutex *loading; // guards `arena` and `loaded` while the slot has users
    bool loaded, listed;
    size_t users;
    struct tg_cache_slot *next;
} tg_cache_slot;

tg_update_cache *tg_update_cache_new(tg_arena *arena, tg_error *err);

// An empty slot, which takes about `bytes` once it is loaded. It belongs to the cache's arena.
tg_cache_slot *tg_cache_slot_new(tg_arena *arena, tg_update_cache *cache, uint64_t bytes,
                                 tg_error *err);

// Keeps the slot loaded until tg_cache_release, which must follow even a failure. If it is empty,
// one thread calls `load` while the others wait. That may acquire slots that were made earlier.
bool tg_cache_acquire(tg_cache_slot *slot, bool (*load)(void *context, tg_error *err),
                      void *context, tg_error *err);
void tg_cache_release(tg_cache_slot *slot);

#endif
