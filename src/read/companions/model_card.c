#include "read/companions/model_card.h"

#include "base/bytes.h"
#include "base/text.h"
#include "read/json/parse.h"
#include "read/source/json_file.h"
#include "read/source/source.h"

#include <math.h>
#include <string.h>

enum {
    LARGEST_FRONT_MATTER = 64 << 10,
    LARGEST_CONFIG = 16 << 20
};

static const char *next_line(const char *line) {
    line += strcspn(line, "\r\n");
    return line + strspn(line, "\r\n");
}

// The value of a top-level key of the YAML: a word or a quoted text, or the first of a list of
// those. Leaves `*value` alone if there is none.
static bool find_value(tg_arena *arena, const char *yaml, const char *key, const char **value,
                       tg_error *err) {
    const char *line = yaml;
    while (!tg_starts_with(line, key) || line[strlen(key)] != ':') {
        if (!*line || tg_starts_with(line, "---"))
            return true;
        line = next_line(line);
    }
    const char *start = line + strlen(key) + 1;
    start += strspn(start, " \t\r\n");
    if (start >= next_line(line) && !tg_starts_with(start, "- "))
        return true;
    start += tg_starts_with(start, "- ") ? strlen("- ") : *start == '[';
    start += strspn(start, " ");
    bool quoted = *start == '"' || *start == '\'';
    size_t length = strcspn(start + quoted, quoted ? "\"'\r\n" : " \t,]\r\n");
    if (length == 0 || strchr(">|#", *start) || !tg_utf8_valid(start + quoted, length))
        return true;
    *value = tg_arena_text(arena, start + quoted, length, err);
    return *value != NULL;
}

bool tg_model_card_read(tg_arena *arena, tg_source_log *log, const char *path, tg_model_card *card,
                        tg_error *err) {
    static const char *const keys[][2] = {{"license", "general.license"},
                                          {"license_name", "general.license.name"},
                                          {"license_link", "general.license.link"}};
    const tg_source *file = tg_source_open(arena, log, path, err);
    size_t size = file ? (size_t)tg_min(file->size, LARGEST_FRONT_MATTER) : 0;
    char *start = file ? TG_NEW(arena, char, size + 1, err) : NULL;
    if (!start || !tg_source_read(file, 0, start, size, err))
        return false;
    const char *text = start;
    tg_skip_byte_order_mark(&text, &size);
    text += strspn(text, " \t\r\n");
    if (!tg_starts_with(text, "---"))
        return true;
    const char *yaml = next_line(text);
    for (size_t i = 0; i < TG_COUNT(keys); i++) {
        const char *value = NULL;
        if (!find_value(arena, yaml, keys[i][0], &value, err) ||
            (value && !tg_metadata_set_string(arena, &card->keys, keys[i][1], value, err)))
            return false;
    }
    return find_value(arena, yaml, "pipeline_tag", &card->task, err);
}

bool tg_sampling_defaults_read(tg_arena *arena, tg_source_log *log, const char *path,
                               tg_model_card *card, tg_error *err) {
    static const struct {
        const char *member, *key;
        bool whole;
    } settings[] = {{"top_k", "top_k", true},
                    {"top_p", "top_p", false},
                    {"min_p", "min_p", false},
                    {"xtc_probability", "xtc_probability", false},
                    {"xtc_threshold", "xtc_threshold", false},
                    {"temperature", "temp", false},
                    {"penalty_last_n", "penalty_last_n", true},
                    {"penalty_repeat", "penalty_repeat", false},
                    {"mirostat", "mirostat", true},
                    {"mirostat_tau", "mirostat_tau", false},
                    {"mirostat_eta", "mirostat_eta", false}};
    const cJSON *config = tg_json_load(arena, log, path, LARGEST_CONFIG, err);
    bool ok = config != NULL;
    for (size_t i = 0; ok && i < TG_COUNT(settings); i++) {
        const cJSON *value = tg_json_member(config, settings[i].member);
        if (!cJSON_IsNumber(value) || fabs(value->valuedouble) > INT32_MAX)
            continue;
        const char *key = tg_arena_format(arena, err, "general.sampling.%s", settings[i].key);
        ok = settings[i].whole
                 ? tg_metadata_set_integer(arena, &card->keys, key, TG_VALUE_I32, value->valueint,
                                           err)
                 : tg_metadata_set_f32(arena, &card->keys, key, (float)value->valuedouble, err);
    }
    return ok;
}
