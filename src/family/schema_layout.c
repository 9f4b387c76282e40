#include "family/schema_layout.h"

#include "family/schema_rename.h"
#include "family/schema_signature.h"

#include <string.h>

// A layout inside a family has all but the last two.
static const char *const keys[] = {"name",           "detect",   "rename",   "unchanged",
                                   "flatten_levels", "kept_for", "only_for", "translated",
                                   "family",         "extends"};

// The keys that one layout takes over from another. Its own rules come first.
static bool read_rules(const tg_field *field, tg_name_layout *layout) {
    layout->complete |= TG_MEMBER("unchanged")->json != NULL;
    return tg_read_renames(TG_MEMBER("rename"), &layout->renames) &&
           tg_field_patterns(TG_MEMBER("unchanged"), &layout->unchanged) &&
           tg_field_flag(TG_MEMBER("flatten_levels"), &layout->flatten_levels);
}

static bool read_layout(const tg_field *field, tg_name_layout *layout) {
    return tg_field_text(TG_MEMBER("name"), &layout->name) &&
           tg_read_signature(TG_MEMBER("detect"), &layout->detect) && read_rules(field, layout) &&
           tg_field_text(TG_MEMBER("kept_for"), &layout->kept_for) &&
           tg_field_text(TG_MEMBER("only_for"), &layout->only_for) &&
           tg_field_flag(TG_MEMBER("translated"), &layout->translated);
}

bool tg_read_family_layout(const tg_field *field, void *family) {
    tg_name_layout *layout = TG_FIELD_PUSH(&((tg_family *)family)->layouts);
    return layout && tg_field_object(field, keys, TG_COUNT(keys) - 2, 2) &&
           read_layout(field, layout);
}

static bool extend(const tg_field *extends, const tg_layout_definitions *earlier,
                   tg_name_layout *layout) {
    const char *name = NULL;
    if (!tg_field_text(extends, &name))
        return false;
    for (size_t i = earlier->count; name && i-- > 0;)
        if (!earlier->items[i].family && strcmp(earlier->items[i].layout.name, name) == 0)
            return read_rules(&earlier->items[i].field, layout);
    return !name ||
           tg_field_fail(extends, "no earlier layout is called '%s' and has no \"family\"", name);
}

bool tg_read_layout_definition(const tg_field *field, void *definitions) {
    tg_layout_definition defined = {.field = *field, .layout.name = ""};
    if (!tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_text(TG_MEMBER("family"), &defined.family))
        return false;
    if (defined.family ? !TG_MEMBER("detect")->json
                       : TG_MEMBER("detect")->json || TG_MEMBER("extends")->json)
        return tg_field_fail(field, "the key \"%s\" is missing",
                             defined.family ? "detect" : "family");
    if (!read_layout(field, &defined.layout) ||
        !extend(TG_MEMBER("extends"), definitions, &defined.layout))
        return false;
    tg_layout_definition *slot = TG_FIELD_PUSH((tg_layout_definitions *)definitions);
    if (slot)
        *slot = defined;
    return slot != NULL;
}
