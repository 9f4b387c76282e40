// Reading a JSON file that Python wrote.
#ifndef TG_READ_SOURCE_JSON_FILE_H
#define TG_READ_SOURCE_JSON_FILE_H

#include "read/json/parse.h"
#include "read/source/source.h"

// The tree of the file at `path`, which may have `limit` bytes.
const cJSON *tg_json_load(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                          tg_error *err);

#endif
