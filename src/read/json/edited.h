// JSON that people write by hand: policy files and job files.
#ifndef TG_READ_JSON_EDITED_H
#define TG_READ_JSON_EDITED_H

#include "read/json/parse.h"

// Like tg_json_parse with TG_JSON_STRICT, but the text may be UTF-16 and may have a byte-order
// mark, as Windows editors and PowerShell save it.
const cJSON *tg_json_parse_edited(tg_arena *arena, const char *text, size_t size, const char *what,
                                  tg_error *err);

#endif
