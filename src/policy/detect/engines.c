// Whether a model that has an engine of its own is arranged for that engine. If it is not, its
// family is left out of detection, and a later family describes it for the diffusion runtimes.
#include "base/text.h"
#include "policy/arrange/common/draft.h"

#include <string.h>

// Only a file for the engine has its architecture or its latent.
static bool was_made_for_engine(const tg_model *file, const tg_family *family) {
    const char *architecture = tg_metadata_string(&file->metadata, TG_KEY_ARCHITECTURE);
    const char *latent = family->engine.latent.tensor;
    return (architecture && family->architecture &&
            strcmp(architecture, family->architecture) == 0) ||
           (latent && tg_index_find(&file->index, latent) != TG_NOT_FOUND);
}

static bool is_ruled_out(const tg_arranger *a, const tg_family *family, bool forced) {
    const tg_strings *others = &family->engine.except_for;
    // language_model.c chooses among these.
    if (family->component == TG_LANGUAGE_MODEL)
        return true;
    if (others->count == 0)
        return false;
    // A GGUF file that is being checked is for one or the other already.
    bool checked = a->outline->as_is && a->model->checkpoint->container == TG_GGUF;
    if (checked && was_made_for_engine(a->model, family))
        return false;
    for (size_t i = 0; a->request->runtimes && i < others->count; i++)
        if (tg_equal_ignoring_case(others->items[i], tg_runtimes_name(a->request->runtimes)))
            return true;
    return checked && !forced;
}

bool tg_rule_out_engines(tg_arranger *a, const tg_policy **policy, const tg_family **forced) {
    const tg_policy *whole = *policy;
    tg_policy *rest = TG_NEW(a->scratch, tg_policy, 1, a->err);
    const tg_family **families =
        rest ? TG_NEW(a->scratch, const tg_family *, whole->families.count, a->err) : NULL;
    if (!families)
        return false;
    *rest = *whole;
    rest->families.items = families;
    rest->families.count = 0;
    for (size_t i = 0; i < whole->families.count; i++) {
        const tg_family *family = whole->families.items[i];
        bool is_forced = *forced && family == *forced;
        if (!is_ruled_out(a, family, is_forced))
            families[rest->families.count++] = family;
        else if (is_forced)
            *forced = NULL;
    }
    *policy = rest;
    return true;
}

bool tg_warn_of_ignored_runtime(tg_arranger *a) {
    const tg_runtimes *requested = a->request->runtimes;
    return !requested || requested == a->outline->runtimes || !a->outline->engine->runtime ||
           tg_arranger_notice(a, TG_NOTICE_UNLOADABLE,
                              "a file of the architecture %s is for its own engine, and does not "
                              "load in the runtime '%s'; leave out --runtime",
                              a->outline->architecture, tg_runtimes_name(requested));
}
