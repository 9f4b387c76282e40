// Reading a JSON file that Python wrote.
#ifndef TG_SOURCE_JSON_FILE_H
#define TG_SOURCE_JSON_FILE_H

#include "source/source.h"
#include "json/parse.h"

// The tree of the file at `path`, which may have `limit` bytes.
const cJSON *tg_json_load(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                          tg_error *err);

#endif
