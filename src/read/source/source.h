// Where input bytes come from. Every reader goes through these functions, so a new kind of location
// needs only another tg_source_backend.
#ifndef TG_READ_SOURCE_SOURCE_H
#define TG_READ_SOURCE_SOURCE_H

#include "read/source/backend.h"
#include "read/source/log.h"

// Opens a file, and records it in `log` unless that is NULL. It stays open until `arena` is freed.
const tg_source *tg_source_open(tg_arena *arena, tg_source_log *log, const char *path,
                                tg_error *err);

// Opens a recorded file again, and fails if it has changed or is gone.
const tg_source *tg_source_reopen(tg_arena *arena, const tg_source_record *record, tg_error *err);

// Fails if any recorded file has changed since it was opened.
bool tg_source_check_unchanged(const tg_source_log *log, tg_error *err);

// A file on this machine that is open already, and stays open for as long as the result is used.
tg_source tg_source_of_file(const tg_file *file);

// Reads exactly `size` bytes; a file that ends first is an error. Any thread may call it.
bool tg_source_read(const tg_source *source, uint64_t offset, void *bytes, size_t size,
                    tg_error *err);

// Says that these bytes will be read soon. Code that reads many small pieces of a file should first
// say so of all of them, because each read of an address otherwise waits for the server by itself.
void tg_source_prefetch(const tg_source *source, uint64_t offset, uint64_t size);

// The whole of a file of at most `limit` bytes, followed by a NUL that `*size` does not count.
const char *tg_source_load(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                           size_t *size, tg_error *err);
// The same for UTF-8 text, without its byte-order mark.
const char *tg_source_load_text(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                                size_t *size, tg_error *err);

tg_path_kind tg_source_probe(const char *path);

// Appends the names in a folder, in strcmp order.
bool tg_source_list(tg_arena *arena, const char *folder, tg_strings *names, tg_error *err);

// Fills the empty `names` with those that contain `part`, and which the caller must not change.
// With a log that has `listings`, each folder is listed only once.
bool tg_source_list_containing(tg_arena *arena, const tg_source_log *log, const char *folder,
                               const char *part, tg_strings *names, tg_error *err);

#endif
