#include "policy/family/schema_naming.h"

#include "policy/family/schema_rename.h"
#include "policy/family/schema_signature.h"

#include <string.h>

// A naming inside a family has all but the last two.
static const char *const keys[] = {"name",           "detect",   "rename",   "unchanged",
                                   "flatten_levels", "kept_for", "only_for", "translated",
                                   "family",         "extends"};

// The keys that one naming takes over from another. Its own rules come first.
static bool read_rules(const tg_field *field, tg_naming *naming) {
    naming->complete |= TG_MEMBER("unchanged")->json != NULL;
    return tg_read_renames(TG_MEMBER("rename"), &naming->renames) &&
           tg_field_patterns(TG_MEMBER("unchanged"), &naming->unchanged) &&
           tg_field_flag(TG_MEMBER("flatten_levels"), &naming->flatten_levels);
}

static bool read_naming(const tg_field *field, tg_naming *naming) {
    return tg_field_text(TG_MEMBER("name"), &naming->name) &&
           tg_read_signature(TG_MEMBER("detect"), &naming->detect) && read_rules(field, naming) &&
           tg_field_text(TG_MEMBER("kept_for"), &naming->kept_for) &&
           tg_field_text(TG_MEMBER("only_for"), &naming->only_for) &&
           tg_field_flag(TG_MEMBER("translated"), &naming->translated);
}

bool tg_read_family_naming(const tg_field *field, void *family) {
    tg_naming *naming = TG_FIELD_PUSH(&((tg_family *)family)->namings);
    return naming && tg_field_object(field, keys, TG_COUNT(keys) - 2, 2) &&
           read_naming(field, naming);
}

static bool extend(const tg_field *extends, const tg_naming_definitions *earlier,
                   tg_naming *naming) {
    const char *name = NULL;
    if (!tg_field_text(extends, &name))
        return false;
    for (size_t i = earlier->count; name && i-- > 0;)
        if (!earlier->items[i].family && strcmp(earlier->items[i].naming.name, name) == 0)
            return read_rules(&earlier->items[i].field, naming);
    return !name ||
           tg_field_fail(extends, "no earlier layout is called '%s' and has no \"family\"", name);
}

bool tg_read_naming_definition(const tg_field *field, void *definitions) {
    tg_naming_definition defined = {.field = *field, .naming.name = ""};
    if (!tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_text(TG_MEMBER("family"), &defined.family))
        return false;
    if (defined.family ? !TG_MEMBER("detect")->json
                       : TG_MEMBER("detect")->json || TG_MEMBER("extends")->json)
        return tg_field_fail(field, "the key \"%s\" is missing",
                             defined.family ? "detect" : "family");
    if (!read_naming(field, &defined.naming) ||
        !extend(TG_MEMBER("extends"), definitions, &defined.naming))
        return false;
    tg_naming_definition *slot = TG_FIELD_PUSH((tg_naming_definitions *)definitions);
    if (slot)
        *slot = defined;
    return slot != NULL;
}
