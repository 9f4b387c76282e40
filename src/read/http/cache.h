// Turns many small reads of remote files into a few large transfers, in a fixed amount of memory.
// Any thread may call these functions.
#ifndef TG_READ_HTTP_CACHE_H
#define TG_READ_HTTP_CACHE_H

#include "read/http/client.h"

typedef struct tg_cache tg_cache;

tg_cache *tg_cache_new(tg_arena *arena, tg_client *client, tg_error *err);

// Learns a file's size and version, from a request for its first bytes. Errors name `path`.
bool tg_cache_open(tg_cache *cache, tg_resource *file, const char *path, tg_error *err);

// Reads bytes that are within an open file. Errors name `path`.
bool tg_cache_read(tg_cache *cache, tg_resource *file, const char *path, uint64_t offset,
                   void *bytes, size_t size, tg_error *err);

// Starts to fetch bytes that will be read soon, unless too many are on their way already.
void tg_cache_prefetch(tg_cache *cache, tg_resource *file, uint64_t offset, uint64_t size);

// Bytes of an open file that some work needs until its progress reaches `until`.
typedef struct {
    tg_resource *file;
    uint64_t offset, size, until;
} tg_scheduled_read;

// Replaces the schedule, which is in the order of `until` and must last until it is replaced.
void tg_cache_schedule(tg_cache *cache, const tg_scheduled_read *reads, size_t count);

// Fetches the scheduled bytes that come next after `progress`.
void tg_cache_advance(tg_cache *cache, uint64_t progress);

#endif
