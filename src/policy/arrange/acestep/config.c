// Sets the engine's keys from the input's own config, else from the one beside it, else from the
// donor's.
#include "base/bytes.h"
#include "base/index.h"
#include "policy/arrange/acestep/acestep.h"
#include "policy/arrange/common/arrangement.h"
#include "read/companions/companions.h"
#include "read/json/parse.h"
#include "read/json/scan.h"
#include "tensor/metadata.h"

#include <string.h>

// Whether the config has any value that the engine reads, and no size other than the donor's.
static bool describes_donor(tg_arrangement *a, const cJSON *config, bool *same) {
    const tg_engine *engine = a->outline->engine;
    bool related = false, differs = false;
    for (size_t i = 0; i < engine->config_keys.count; i++) {
        const tg_config_key *rule = &engine->config_keys.items[i];
        const cJSON *value = tg_config_key_value(config, rule);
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
static bool remove_donors_values(tg_arrangement *a, const cJSON *config) {
    const tg_engine *engine = a->outline->engine;
    tg_index decided = {0};
    for (size_t i = 0; i < engine->config_keys.count; i++) {
        const tg_config_key *rule = &engine->config_keys.items[i];
        const char *key = tg_config_key_name(a->scratch, rule, a->outline->architecture, a->err);
        bool removed = key && !tg_metadata_find(&a->model->metadata, key) &&
                       (rule->type == TG_VALUE_BOOL || tg_config_key_value(config, rule));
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

static bool copy_keys(tg_arrangement *a, const char *text, const cJSON *config,
                      const char *origin) {
    const tg_engine *engine = a->outline->engine;
    for (size_t i = 0; i < engine->config_keys.count; i++)
        if (!tg_copy_config_key(a, config, origin, &engine->config_keys.items[i]))
            return false;
    return tg_metadata_set_string(a->arena, &a->outline->metadata, engine->acestep.config, text,
                                  a->err);
}

static const cJSON *parse(tg_arrangement *a, const char *text, const char *origin) {
    return tg_json_parse(a->scratch, text, strlen(text), TG_JSON_PYTHON, origin, a->err);
}

// Uses the config that the input or the donor has in its metadata, if any.
static bool use_inherited(tg_arrangement *a) {
    const char *key = a->outline->engine->acestep.config;
    const char *text = key ? tg_metadata_string(&a->outline->metadata, key) : NULL;
    if (!text)
        return true;
    const cJSON *config = parse(a, text, key);
    return config &&
           (!tg_metadata_string(&a->model->metadata, key) || remove_donors_values(a, config)) &&
           copy_keys(a, text, config, key);
}

bool tg_set_acestep_config(tg_arrangement *a) {
    const char *key = a->outline->engine->acestep.config;
    tg_config beside = {0};
    // The donor may be another variant of the model, so its config does not settle the matter.
    if (key && !tg_metadata_string(&a->model->metadata, key) &&
        !tg_config_load(a->arena, a->model->checkpoint, &beside, a->err))
        return false;
    if (!beside.text)
        return use_inherited(a);
    const char *path = beside.path;
    const cJSON *config = parse(a, beside.text, path);
    bool same = true;
    if (!config || (a->request->donor && !describes_donor(a, config, &same)))
        return false;
    if (same)
        return remove_donors_values(a, config) && copy_keys(a, beside.text, config, path);
    return tg_add_outline_notice(a, TG_NOTICE_CONFIG_IGNORED,
                                 "%s describes another model, so the donor's config is used",
                                 path) &&
           use_inherited(a);
}
