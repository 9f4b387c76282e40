// Reads policy documents and resolves what their families extend.
#include "base/text.h"
#include "family/builtin.h"
#include "family/schema.h"
#include "json/edited.h"

#include <string.h>

enum {
    VERSION = 1,
    LARGEST_FILE = 4 << 20,
    MOST_FAMILIES = 256,
    MOST_ANCESTORS = 8,
};

typedef struct {
    tg_field field;
    tg_family *family;
} definition;

typedef struct {
    tg_policy *policy;
    definition definitions[MOST_FAMILIES]; // the built-in ones, then the user's
    size_t count, builtin_count;
} catalogue;

// The last of the first `count` definitions that has the name, so a user's hides a built-in one.
static const definition *find(const catalogue *loader, size_t count, const char *name) {
    while (count-- > 0)
        if (strcmp(loader->definitions[count].family->name, name) == 0)
            return &loader->definitions[count];
    return NULL;
}

static const definition *find_namesake(const catalogue *loader, const definition *defined) {
    return find(loader, (size_t)(defined - loader->definitions), defined->family->name);
}

static bool fail_unknown_parent(const catalogue *loader, const tg_field *extends,
                                const char *name) {
    tg_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < loader->count; i++)
        tg_suggestion_offer(&suggestion, loader->definitions[i].family->name);
    return suggestion.best ? tg_field_fail(extends, "there is no family '%s'; did you mean '%s'?",
                                           name, suggestion.best)
                           : tg_field_fail(extends, "there is no family '%s'", name);
}

// Reads what `defined` inherits, then its own keys. A family that has the name of a built-in one
// extends that one unless it says otherwise; any other extends "common".
static bool inherit(const catalogue *loader, const definition *defined, int depth,
                    tg_family *family) {
    tg_field extends = tg_field_member(&defined->field, "extends");
    if (!cJSON_IsNull(extends.json)) {
        const definition *namesake = find_namesake(loader, defined);
        const char *name = namesake ? defined->family->name : "common";
        if (!tg_field_text(&extends, &name))
            return false;
        bool own_name = strcmp(name, defined->family->name) == 0;
        const definition *parent = own_name ? namesake : find(loader, loader->count, name);
        if (!parent)
            return fail_unknown_parent(loader, &extends, name);
        if (depth == MOST_ANCESTORS)
            return tg_field_fail(&extends,
                                 "families extend each other in a circle, or over %d deep",
                                 MOST_ANCESTORS);
        if (!inherit(loader, parent, depth + 1, family))
            return false;
    }
    return tg_schema_read_inherited(&defined->field, family);
}

static bool define_family(const tg_field *field, void *target) {
    catalogue *loader = target;
    if (loader->count == MOST_FAMILIES)
        return tg_field_fail(field, "there are over %d families, built-in ones included",
                             MOST_FAMILIES);
    tg_family *family = TG_NEW(field->document->arena, tg_family, 1, field->document->err);
    if (!family || !tg_schema_read_identity(field, family))
        return false;
    const definition *namesake = find(loader, loader->count, family->name);
    if (namesake && namesake >= loader->definitions + loader->builtin_count)
        return tg_field_fail(field, "the family '%s' is defined twice", family->name);
    if (namesake) {
        family->abstract = namesake->family->abstract;
        if (family->detect.count == 0)
            family->detect = namesake->family->detect;
        if (family->layouts.count == 0)
            family->layouts = namesake->family->layouts;
    }
    loader->definitions[loader->count++] = (definition){*field, family};
    return true;
}

static bool read_rule(const tg_field *field, void *rules) {
    static const char *const keys[] = {"match", "type"};
    const tg_document *document = field->document;
    tg_field match = tg_field_member(field, "match"), type_field = tg_field_member(field, "type");
    tg_strings patterns = {0};
    tg_type type = TG_TYPE_NONE;
    if (!tg_field_object(field, keys, TG_COUNT(keys), 2) || !tg_field_patterns(&match, &patterns) ||
        !tg_field_type(&type_field, &type))
        return false;
    for (size_t i = 0; i < patterns.count; i++) {
        tg_type_rule *rule = TG_PUSH(document->arena, (tg_type_rules *)rules, document->err);
        if (!rule)
            return false;
        *rule = (tg_type_rule){patterns.items[i], type};
    }
    return true;
}

static bool check_version(const tg_field *root) {
    tg_field field = tg_field_member(root, "version");
    uint64_t version = 0;
    if (!field.json)
        return tg_field_fail(
            root, "the key \"version\" is missing; a policy starts {\"version\": %d", VERSION);
    return tg_field_count(&field, &version) &&
           (version == VERSION ||
            tg_field_fail(&field, "this togguf reads version %d only; update it", VERSION));
}

// The fields above a definition, which its errors name after the document has been read.
typedef struct {
    tg_document document;
    tg_field root, families;
} ancestry;

static bool read_document(tg_arena *arena, catalogue *loader, const char *text, size_t size,
                          const char *path, tg_error *err) {
    static const char *const keys[] = {"version", "rules", "families"};
    ancestry *above = TG_NEW(arena, ancestry, 1, err);
    const cJSON *json = above ? tg_json_parse_edited(arena, text, size, path, err) : NULL;
    if (!json) {
        if (err->code != TG_ERROR_MEMORY)
            err->code = TG_ERROR_POLICY;
        return false;
    }
    above->document = (tg_document){arena, path, err};
    above->root = (tg_field){.document = &above->document, .json = json};
    above->families = tg_field_member(&above->root, "families");
    tg_field rules = tg_field_member(&above->root, "rules");
    return check_version(&above->root) && tg_field_object(&above->root, keys, TG_COUNT(keys), 1) &&
           tg_field_each(&rules, read_rule, &loader->policy->rules) &&
           tg_field_each(&above->families, define_family, loader);
}

static bool add_family(tg_arena *arena, const catalogue *loader, const definition *defined,
                       tg_error *err) {
    const tg_family **slot = TG_PUSH(arena, &loader->policy->families, err);
    if (!slot || !inherit(loader, defined, 0, defined->family))
        return false;
    *slot = defined->family;
    return defined->family->label || defined->family->abstract ||
           tg_field_fail(&defined->field, "the key \"label\" is missing");
}

// A user's new families are tried first. One that replaces a built-in family takes its place.
static bool add_families(tg_arena *arena, const catalogue *loader, tg_error *err) {
    for (size_t i = loader->builtin_count; i < loader->count; i++)
        if (!find_namesake(loader, &loader->definitions[i]) &&
            !add_family(arena, loader, &loader->definitions[i], err))
            return false;
    for (size_t i = 0; i < loader->builtin_count; i++) {
        const char *name = loader->definitions[i].family->name;
        if (!add_family(arena, loader, find(loader, loader->count, name), err))
            return false;
    }
    return true;
}

const tg_policy *tg_policy_parse(tg_arena *arena, const char *text, size_t size, const char *path,
                                 tg_error *err) {
    catalogue loader = {.policy = TG_NEW(arena, tg_policy, 1, err)};
    if (!loader.policy)
        return NULL;
    for (const tg_builtin_document *next = tg_builtin_documents; next->name; next++)
        if (!read_document(arena, &loader, (const char *)next->text, next->size, next->name, err))
            return NULL;
    loader.builtin_count = loader.count;
    loader.policy->path = path;
    if (text && !read_document(arena, &loader, text, size, path, err))
        return NULL;
    return add_families(arena, &loader, err) ? loader.policy : NULL;
}

const tg_policy *tg_policy_builtin(tg_arena *arena, tg_error *err) {
    return tg_policy_parse(arena, NULL, 0, NULL, err);
}

const tg_policy *tg_policy_load(tg_arena *arena, tg_source_log *log, const char *path,
                                tg_error *err) {
    size_t size;
    const char *text = tg_source_load(arena, log, path, LARGEST_FILE, &size, err);
    return text ? tg_policy_parse(arena, text, size, path, err) : NULL;
}
