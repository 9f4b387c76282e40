// Copies values of a model's config.json into the keys that its engine reads.
#include "arrange/arranger.h"
#include "json/parse.h"

#include <string.h>

static bool set_list(tg_arranger *a, const char *key, const cJSON *list, bool *valid) {
    size_t count = 0;
    int32_t *numbers = TG_NEW(a->scratch, int32_t, (size_t)cJSON_GetArraySize(list), a->err);
    if (!numbers)
        return false;
    *valid = cJSON_IsArray(list);
    for (const cJSON *element = list->child; *valid && element; element = element->next) {
        uint64_t value = 0;
        *valid = tg_json_whole_number(element, &value) && value <= INT32_MAX;
        numbers[count++] = (int32_t)(value & INT32_MAX);
    }
    return count == 0 ||
           tg_metadata_set_i32_array(a->arena, &a->outline->metadata, key, numbers, count, a->err);
}

// Does nothing if the config has no such value, or if the key is set already.
static bool copy_key(tg_arranger *a, const cJSON *config, const char *origin,
                     const tg_config_key *rule) {
    tg_metadata *metadata = &a->outline->metadata;
    tg_value_type type = rule->type;
    const cJSON *value = tg_json_member(config, rule->from);
    if (!value || cJSON_IsNull(value) || (type == TG_VALUE_BOOL && cJSON_IsFalse(value)))
        return true;
    const char *key = tg_arena_format(a->arena, a->err, "%s%s",
                                      rule->to[0] == '.' ? a->outline->architecture : "", rule->to);
    if (!key || tg_metadata_find(metadata, key))
        return key != NULL;
    uint64_t whole = 1;
    bool valid, ok;
    if (type == TG_VALUE_ARRAY) {
        ok = set_list(a, key, value, &valid);
    } else if (type == TG_VALUE_F32) {
        valid = cJSON_IsNumber(value) && value->valuedouble > -1e38 && value->valuedouble < 1e38;
        ok = !valid ||
             tg_metadata_set_f32(a->arena, metadata, key, (float)value->valuedouble, a->err);
    } else {
        valid = type == TG_VALUE_BOOL ? cJSON_IsTrue(value)
                                      : tg_json_whole_number(value, &whole) && whole <= UINT32_MAX;
        ok = tg_metadata_set_integer(a->arena, metadata, key, type, (int64_t)whole, a->err);
    }
    return ok && (valid || tg_fail(a->err, TG_ERROR_MALFORMED,
                                   "%s: the value of \"%s\" can't be stored as %s; download the "
                                   "model's config again",
                                   origin, rule->from, key));
}

bool tg_set_config_keys(tg_arranger *a, const char *config, const char *origin) {
    const tg_engine *engine = a->outline->engine;
    const cJSON *json =
        tg_json_parse(a->scratch, config, strlen(config), TG_JSON_PYTHON, origin, a->err);
    bool ok = json != NULL;
    for (size_t i = 0; ok && i < engine->config_keys.count; i++)
        ok = copy_key(a, json, origin, &engine->config_keys.items[i]);
    return ok &&
           tg_metadata_set_string(a->arena, &a->outline->metadata, engine->config, config, a->err);
}
