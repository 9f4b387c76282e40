// Copies values of a model's config.json into the keys that its engine reads.
#include "base/bytes.h"
#include "policy/arrange/common/draft.h"
#include "read/json/parse.h"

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

static const cJSON *follow_path(const cJSON *object, const char *path) {
    size_t length = strcspn(path, ".");
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member;
         member = member->next)
        if (strncmp(member->string, path, length) == 0 && member->string[length] == '\0')
            return path[length] ? follow_path(member, path + length + 1) : member;
    return NULL;
}

// NULL if the config lacks the value, or has null.
static const cJSON *find_value(const cJSON *config, const tg_config_key *rule) {
    for (size_t i = 0; i < rule->from.count; i++) {
        const cJSON *value = follow_path(config, rule->from.items[i]);
        if (value && !cJSON_IsNull(value))
            return value;
    }
    return NULL;
}

bool tg_copy_config_key(tg_arranger *a, const cJSON *config, const char *origin,
                        const tg_config_key *rule) {
    tg_metadata *metadata = &a->outline->metadata;
    tg_value_type type = rule->type;
    const cJSON *value = find_value(config, rule);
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

// Whether the config has any value that the engine reads, and no size other than the donor's.
static bool describes_donor(tg_arranger *a, const cJSON *config, bool *same) {
    const tg_engine *engine = a->outline->engine;
    bool related = false, differs = false;
    for (size_t i = 0; i < engine->config_keys.count; i++) {
        const tg_config_key *rule = &engine->config_keys.items[i];
        const cJSON *value = find_value(config, rule);
        const char *key = tg_config_key_name(a->scratch, rule, a->outline->architecture, a->err);
        if (!key)
            return false;
        const tg_pair *pair = tg_metadata_find(&a->request->donor->metadata, key);
        related |= value != NULL;
        differs |= value && rule->is_size && pair && pair->type == TG_VALUE_U32 &&
                   value->valuedouble != (double)tg_load_le(pair->bytes, sizeof(uint32_t));
    }
    *same = related && !differs;
    return true;
}

// Removes the donor's keys that the model's own config decides. A flag that it lacks is false.
static bool remove_donors_values(tg_arranger *a, const cJSON *config) {
    const tg_engine *engine = a->outline->engine;
    tg_index decided = {0};
    for (size_t i = 0; i < engine->config_keys.count; i++) {
        const tg_config_key *rule = &engine->config_keys.items[i];
        const char *key = tg_config_key_name(a->scratch, rule, a->outline->architecture, a->err);
        bool removed = key && !tg_metadata_find(&a->model->metadata, key) &&
                       (rule->type == TG_VALUE_BOOL || find_value(config, rule));
        if (!key || (removed && !tg_index_put(a->scratch, &decided, key, i, a->err)))
            return false;
    }
    tg_metadata all = a->outline->metadata;
    a->outline->metadata = (tg_metadata){0};
    for (size_t i = 0; i < all.pairs.count; i++)
        if (tg_index_find(&decided, all.pairs.items[i].key) == TG_NOT_FOUND &&
            !tg_metadata_set(a->arena, &a->outline->metadata, all.pairs.items[i], a->err))
            return false;
    return true;
}

static bool copy_keys(tg_arranger *a, const char *text, const cJSON *config, const char *origin) {
    const tg_engine *engine = a->outline->engine;
    for (size_t i = 0; i < engine->config_keys.count; i++)
        if (!tg_copy_config_key(a, config, origin, &engine->config_keys.items[i]))
            return false;
    return tg_metadata_set_string(a->arena, &a->outline->metadata, engine->config, text, a->err);
}

static const cJSON *parse(tg_arranger *a, const char *text, const char *origin) {
    return tg_json_parse(a->scratch, text, strlen(text), TG_JSON_PYTHON, origin, a->err);
}

// Uses the config that the input or the donor has in its metadata, if any.
static bool use_inherited(tg_arranger *a) {
    const char *key = a->outline->engine->config;
    const char *text = key ? tg_metadata_string(&a->outline->metadata, key) : NULL;
    if (!text)
        return true;
    const cJSON *config = parse(a, text, key);
    return config &&
           (!tg_metadata_string(&a->model->metadata, key) || remove_donors_values(a, config)) &&
           copy_keys(a, text, config, key);
}

bool tg_set_config_keys(tg_arranger *a, const tg_companions *companions) {
    if (!companions->config)
        return use_inherited(a);
    const char *path = companions->config_path;
    const cJSON *config = parse(a, companions->config, path);
    bool same = true;
    if (!config || (a->request->donor && !describes_donor(a, config, &same)))
        return false;
    if (same)
        return remove_donors_values(a, config) && copy_keys(a, companions->config, config, path);
    return tg_arranger_notice(a, TG_NOTICE_CONFIG_IGNORED,
                              "%s describes another model, so the donor's config is used", path) &&
           use_inherited(a);
}
