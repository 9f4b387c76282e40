// Files are held in pages, of which the oldest gives way to a new one. Reading a page does not make
// it younger; being scheduled again does. So the pages ahead of the work are always the youngest.
#include "read/http/cache.h"

#include "base/bytes.h"

#include <string.h>

enum {
    PAGE_BYTES = 16 << 10,
    MOST_PAGES = (80 << 20) / PAGE_BYTES,
    BUCKETS = 8192,
    // How far the schedule is fetched ahead. The other pages hold what threads are still reading.
    WINDOW_BYTES = 56 << 20,
    // The most that is fetched at once for reads that no schedule foresaw.
    DEMAND_BYTES = 16 << 20,
};

typedef struct page {
    const tg_resource *file;
    uint64_t offset;
    size_t filled;
    struct page *next_in_bucket, *older, *younger;
    char *bytes;
} page;

// The client's lock guards all of it.
struct tg_cache {
    tg_client *client;
    tg_arena arena; // owns the pages
    page *buckets[BUCKETS];
    page ends; // closes the ring of pages: its `younger` is the oldest
    size_t page_count;

    const tg_scheduled_read *reads;
    size_t read_count;
    size_t passed, fetched; // the window is the reads from `passed` to before `fetched`
    uint64_t window_bytes;

    // Where the latest fetch on demand ended, and how far it went beyond its read.
    const tg_resource *demand_file;
    uint64_t demand_end, demand_extra;
};

static void release_pages(void *cache) {
    tg_arena_free(&((tg_cache *)cache)->arena);
}

tg_cache *tg_cache_new(tg_arena *arena, tg_client *client, tg_error *err) {
    tg_cache *cache = TG_NEW(arena, tg_cache, 1, err);
    if (!cache)
        return NULL;
    cache->client = client;
    cache->ends.older = cache->ends.younger = &cache->ends;
    return tg_arena_defer(arena, release_pages, cache, err) ? cache : NULL;
}

static uint64_t page_start(uint64_t offset) {
    return offset / PAGE_BYTES * PAGE_BYTES;
}

// The link that leads to the page with this byte, or to NULL if there is none.
static page **find_link(tg_cache *cache, const tg_resource *file, uint64_t offset) {
    page **link = &cache->buckets[((uintptr_t)file + offset / PAGE_BYTES) % BUCKETS];
    while (*link && ((*link)->file != file || (*link)->offset != page_start(offset)))
        link = &(*link)->next_in_bucket;
    return link;
}

static bool is_on_its_way(const page *p) {
    const tg_resource *file = p->file;
    return !file->failure[0] &&
           (!file->known || p->filled < tg_min(PAGE_BYTES, file->size - p->offset));
}

static void receive(void *cache, const tg_resource *file, uint64_t offset, const char *bytes,
                    size_t size) {
    for (size_t done = 0, length; done < size; done += length) {
        page *p = *find_link(cache, file, offset + done);
        length = (size_t)tg_min(size - done, PAGE_BYTES - p->filled);
        memcpy(p->bytes + p->filled, bytes + done, length);
        p->filled += length;
    }
}

static void make_youngest(tg_cache *cache, page *p) {
    if (p->older) {
        p->older->younger = p->younger;
        p->younger->older = p->older;
    }
    p->older = cache->ends.older;
    p->younger = &cache->ends;
    p->older->younger = cache->ends.older = p;
}

// The oldest page that can give way, or a new one while there are few. NULL with TG_OK in `err` if
// every page is on its way.
static page *find_room(tg_cache *cache, tg_error *err) {
    err->code = TG_OK;
    if (cache->page_count < MOST_PAGES) {
        page *p = TG_NEW(&cache->arena, page, 1, err);
        if (!p || !(p->bytes = tg_arena_alloc(&cache->arena, PAGE_BYTES, 1, err)))
            return NULL;
        cache->page_count++;
        return p;
    }
    for (page *p = cache->ends.younger; p != &cache->ends; p = p->younger)
        if (!is_on_its_way(p))
            return p;
    return NULL;
}

// Queues the missing pages of a range, as far as there is room, and makes all of them the youngest.
static bool fetch(tg_cache *cache, tg_resource *file, uint64_t offset, uint64_t end, bool urgent,
                  tg_error *err) {
    uint64_t size = file->known ? file->size : PAGE_BYTES;
    for (offset = page_start(offset); offset < tg_min(end, size); offset += PAGE_BYTES) {
        page *p = *find_link(cache, file, offset);
        if (!p) {
            if (!(p = find_room(cache, err)))
                return err->code == TG_OK;
            if (!tg_client_queue(cache->client, file, offset, tg_min(offset + PAGE_BYTES, size),
                                 urgent, (tg_receiver){receive, cache}, err))
                return false;
            if (p->file)
                *find_link(cache, p->file, p->offset) = p->next_in_bucket;
            p->file = file;
            p->offset = offset;
            p->filled = 0;
            p->next_in_bucket = NULL;
            *find_link(cache, file, offset) = p;
        }
        make_youngest(cache, p);
    }
    return true;
}

// While each read starts where the fetch before it ended, twice as much is fetched each time.
static bool fetch_on_demand(tg_cache *cache, tg_resource *file, uint64_t offset, uint64_t end,
                            tg_error *err) {
    bool continues = file == cache->demand_file && page_start(offset) == cache->demand_end;
    cache->demand_extra =
        continues ? tg_min(2 * cache->demand_extra + PAGE_BYTES, DEMAND_BYTES) : 0;
    cache->demand_file = file;
    cache->demand_end =
        tg_round_up(tg_min(end + cache->demand_extra, offset + DEMAND_BYTES), PAGE_BYTES);
    return fetch(cache, file, offset, cache->demand_end, true, err);
}

// Waits for the page with the byte at `offset`, of a read that goes on until `end`.
static const page *get_page(tg_cache *cache, tg_resource *file, const char *path, uint64_t offset,
                            uint64_t end, tg_error *err) {
    while (tg_resource_check(file, path, err)) {
        const page *p = *find_link(cache, file, offset);
        if (p && !is_on_its_way(p))
            return p;
        if ((!p && !fetch_on_demand(cache, file, offset, end, err)) ||
            !tg_client_wait(cache->client, err))
            break;
    }
    return NULL;
}

bool tg_cache_open(tg_cache *cache, tg_resource *file, const char *path, tg_error *err) {
    tg_client_lock(cache->client);
    bool ok = file->known ? tg_resource_check(file, path, err)
                          : get_page(cache, file, path, 0, PAGE_BYTES, err) != NULL;
    tg_client_unlock(cache->client);
    return ok;
}

bool tg_cache_read(tg_cache *cache, tg_resource *file, const char *path, uint64_t offset,
                   void *bytes, size_t size, tg_error *err) {
    tg_client_lock(cache->client);
    size_t done = 0;
    while (done < size) {
        const page *p = get_page(cache, file, path, offset + done, offset + size, err);
        if (!p)
            break;
        size_t skipped = (size_t)(offset + done - p->offset);
        size_t length = (size_t)tg_min(size - done, PAGE_BYTES - skipped);
        memcpy((char *)bytes + done, p->bytes + skipped, length);
        done += length;
    }
    tg_client_unlock(cache->client);
    return done == size;
}

// A failure to fetch ahead is ignored here and below, since the read will try again and report it.
void tg_cache_prefetch(tg_cache *cache, tg_resource *file, uint64_t offset, uint64_t size) {
    tg_error ignored;
    tg_client_lock(cache->client);
    if (tg_client_backlog(cache->client) + size <= WINDOW_BYTES)
        (void)fetch(cache, file, offset, offset + size, false, &ignored);
    tg_client_unlock(cache->client);
}

void tg_cache_schedule(tg_cache *cache, const tg_scheduled_read *reads, size_t count) {
    tg_client_lock(cache->client);
    cache->reads = reads;
    cache->read_count = count;
    cache->passed = cache->fetched = 0;
    cache->window_bytes = 0;
    tg_client_unlock(cache->client);
}

static uint64_t bytes_in_pages(const tg_scheduled_read *read) {
    return tg_round_up(read->offset + read->size, PAGE_BYTES) - page_start(read->offset);
}

void tg_cache_advance(tg_cache *cache, uint64_t progress) {
    tg_error ignored;
    tg_client_lock(cache->client);
    const tg_scheduled_read *reads = cache->reads;
    for (; cache->passed < cache->read_count && reads[cache->passed].until < progress;
         cache->passed++)
        if (cache->passed < cache->fetched)
            cache->window_bytes -= bytes_in_pages(&reads[cache->passed]);
    cache->fetched = (size_t)tg_max(cache->fetched, cache->passed);
    // The window is filled only when it has room for a whole transfer, so that transfers are large.
    bool has_room = cache->window_bytes + TG_LARGEST_TRANSFER <= WINDOW_BYTES;
    for (; has_room && cache->fetched < cache->read_count && cache->window_bytes < WINDOW_BYTES;
         cache->fetched++) {
        const tg_scheduled_read *read = &reads[cache->fetched];
        (void)fetch(cache, read->file, read->offset, read->offset + read->size, false, &ignored);
        cache->window_bytes += bytes_in_pages(read);
    }
    tg_client_work(cache->client);
    tg_client_unlock(cache->client);
}
