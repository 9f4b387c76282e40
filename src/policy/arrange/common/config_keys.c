// Copies values of a model's config.json into the keys that its engine reads.
#include "policy/arrange/common/arrangement.h"
#include "read/json/parse.h"

#include <string.h>

static bool set_list(tg_arrangement *a, const char *key, const cJSON *list, bool *valid) {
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

static const cJSON *follow_path(const cJSON *object, const char *path) {
    size_t length = strcspn(path, ".");
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member;
         member = member->next)
        if (strncmp(member->string, path, length) == 0 && member->string[length] == '\0')
            return path[length] ? follow_path(member, path + length + 1) : member;
    return NULL;
}

const cJSON *tg_config_key_value(const cJSON *config, const tg_config_key *rule) {
    for (size_t i = 0; i < rule->from.count; i++) {
        const cJSON *value = follow_path(config, rule->from.items[i]);
        if (value && !cJSON_IsNull(value))
            return value;
    }
    return NULL;
}

bool tg_copy_config_key(tg_arrangement *a, const cJSON *config, const char *origin,
                        const tg_config_key *rule) {
    tg_metadata *metadata = &a->outline->metadata;
    tg_value_type type = rule->type;
    const cJSON *value = tg_config_key_value(config, rule);
    if (!value || (rule->only_if_true && cJSON_IsFalse(value)))
        return true;
    const char *key = tg_config_key_name(a->arena, rule, a->outline->architecture, a->err);
    if (!key || tg_metadata_find(metadata, key))
        return key != NULL;
    uint64_t whole = cJSON_IsTrue(value);
    bool valid, ok;
    if (type == TG_VALUE_ARRAY) {
        ok = set_list(a, key, value, &valid);
    } else if (type == TG_VALUE_F32) {
        valid = cJSON_IsNumber(value) && value->valuedouble > -1e38 && value->valuedouble < 1e38;
        ok = !valid ||
             tg_metadata_set_f32(a->arena, metadata, key, (float)value->valuedouble, a->err);
    } else {
        valid = type == TG_VALUE_BOOL ? cJSON_IsBool(value)
                                      : tg_json_whole_number(value, &whole) && whole <= UINT32_MAX;
        ok = tg_metadata_set_integer(a->arena, metadata, key, type, (int64_t)whole, a->err);
    }
    return ok && (valid || tg_fail(a->err, TG_ERROR_MALFORMED,
                                   "%s: the value of \"%s\" can't be stored as %s; download the "
                                   "model's config again",
                                   origin, rule->from.items[0], key));
}
