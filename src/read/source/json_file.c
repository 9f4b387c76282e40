#include "read/source/json_file.h"

const cJSON *tg_json_load(tg_arena *arena, tg_source_log *log, const char *path, size_t limit,
                          tg_error *err) {
    size_t size;
    const char *text = tg_source_load_text(arena, log, path, limit, &size, err);
    const cJSON *json = text ? tg_json_parse(arena, text, size, TG_JSON_PYTHON, path, err) : NULL;
    if (text && !json && err->code == TG_ERROR_MALFORMED)
        tg_error_set(err, TG_ERROR_MALFORMED, "%s; correct it or download it again", err->message);
    return json;
}
