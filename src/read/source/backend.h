// An open input file, and the interface of each kind of location that one can be in.
#ifndef TG_READ_SOURCE_BACKEND_H
#define TG_READ_SOURCE_BACKEND_H

#include "os/file.h"
#include "read/source/digest.h"

// One open input file.
typedef struct {
    const char *path;
    uint64_t size;    // when it was opened
    uint64_t version; // likewise; it changes whenever the contents do. 0 if unknown
    const struct tg_source_backend *backend;
    const void *handle; // the backend's own
    tg_digest *digest;  // NULL, or that of its record in a log, which every read adds to
} tg_source;

// One kind of location. Its functions have the contracts of those in source.h.
typedef struct tg_source_backend {
    // Fills in `size`, `version` and `handle` from `path`.
    bool (*open)(tg_arena *arena, tg_source *source, tg_error *err);
    bool (*read)(const tg_source *source, uint64_t offset, void *bytes, size_t size, tg_error *err);
    void (*prefetch)(const tg_source *source, uint64_t offset, uint64_t size); // may be NULL
    tg_path_kind (*probe)(const char *path);
    bool (*list)(tg_arena *arena, const char *folder, tg_strings *names, tg_error *err);
} tg_source_backend;

extern const tg_source_backend tg_local_backend;

#endif
