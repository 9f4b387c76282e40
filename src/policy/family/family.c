#include "policy/family/family.h"

#include "base/pattern.h"

#include <string.h>

const char *tg_component_name(tg_component component) {
    static const char *const names[TG_COMPONENT_COUNT] = {
        "denoiser", "text-encoder", "vae", "vocoder", "vision-encoder", "language-model"};
    return names[component];
}

bool tg_family_is_generic(const tg_family *family) {
    return strcmp(family->name, "generic") == 0;
}

bool tg_patterns_match(const tg_strings *patterns, const char *name) {
    for (size_t i = 0; i < patterns->count; i++)
        if (tg_pattern_matches(patterns->items[i], name))
            return true;
    return false;
}

unsigned tg_family_rank(const tg_family *family, const char *name) {
    for (size_t i = family->ranks.count; i-- > 0;)
        if (tg_patterns_match(&family->ranks.items[i].patterns, name))
            return (unsigned)family->ranks.items[i].rank;
    return 0;
}

tg_role tg_family_role(const tg_family *family, const char *name) {
    int role = 0;
    while (role < TG_ROLE_OTHER && !tg_patterns_match(&family->roles[role], name))
        role++;
    return (tg_role)role;
}

const tg_family *tg_policy_family(const tg_policy *policy, const char *name) {
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        if (!family->abstract && strcmp(family->name, name) == 0)
            return family;
    }
    return NULL;
}

const char *tg_component_option(tg_component component) {
    return tg_component_name(component == TG_LANGUAGE_MODEL ? TG_TEXT_ENCODER : component);
}

bool tg_component_follows_type(tg_component component) {
    return component == TG_DENOISER || component == TG_LANGUAGE_MODEL;
}

bool tg_family_is_architecture(const tg_family *family) {
    return family->component == TG_LANGUAGE_MODEL && !family->abstract;
}
