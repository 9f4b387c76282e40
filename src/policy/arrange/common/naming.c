// What becomes of a submodel that is in another naming than its family's own.
#include "policy/arrange/common/arrangement.h"

#include "policy/runtime/runtime.h"

#include <string.h>

static bool is_for(const tg_arrangement *a, const char *runtime) {
    return runtime && strcmp(runtime, tg_runtimes_name(a->outline->runtimes)) == 0;
}

static bool check_runtime_name(const tg_arrangement *a, const tg_naming *naming,
                               const char *runtime) {
    return !runtime || tg_runtimes_find(runtime) ||
           tg_fail(a->err, TG_ERROR_POLICY,
                   "%s: its layout '%s' names the runtime '%s', which togguf does not know; "
                   "correct the policy file",
                   a->path, naming->name, runtime);
}

bool tg_check_translatable(const tg_arrangement *a, const tg_submodel *submodel) {
    if (!submodel->naming || !submodel->selected || submodel->keeps_naming ||
        submodel->naming->renames.count > 0)
        return true;
    const char *runtime = submodel->naming->kept_for;
    return tg_fail(a->err, TG_ERROR_UNSUPPORTED,
                   "%s: this is %s in the %s layout, whose names %s and togguf can't translate; "
                   "download the single-file (ComfyUI) release, or pass %s%s to keep the names",
                   a->path, submodel->family->name, submodel->naming->name,
                   runtime ? "the default runtimes don't load" : "no GGUF runtime loads",
                   runtime ? "--runtime " : "--arch generic", runtime ? runtime : "");
}

bool tg_settle_naming(const tg_arrangement *a, tg_submodel *submodel) {
    const tg_naming *naming = submodel->naming;
    if (!naming || !submodel->selected)
        return true;
    if (!check_runtime_name(a, naming, naming->kept_for) ||
        !check_runtime_name(a, naming, naming->only_for))
        return false;
    if (naming->only_for && !is_for(a, naming->only_for)) {
        submodel->renamed_only_for = naming->only_for;
        submodel->naming = NULL;
        return true;
    }
    submodel->keeps_naming = is_for(a, naming->kept_for);
    return true;
}

bool tg_warn_of_near_miss(tg_arrangement *a) {
    const tg_submodel *submodel = a->outline->main;
    const tg_near_miss *miss = &submodel->near_miss;
    // Another family that recognised the model knows better than the naming that it resembles.
    bool unknown = tg_family_is_generic(submodel->family) && !a->request->family;
    if (!miss->family || submodel->naming || is_for(a, miss->naming->kept_for))
        return true;
    bool forced_generic = a->request->family && tg_family_is_generic(submodel->family);
    if (forced_generic || (!unknown && submodel->family != miss->family))
        return true;
    tg_notice_kind kind =
        miss->naming->translated ? TG_NOTICE_RUNTIME_CONFLICT : TG_NOTICE_NOT_RENAMED;
    return tg_add_outline_notice(
        a, kind,
        "it resembles %s in the %s layout, but that model has no '%s', and runtimes may not load "
        "it under these names; if that tensor is a leftover, pass --arch %s to rename the rest, "
        "and if this is another model, --arch generic",
        miss->family->name, miss->naming->name, miss->extra->name, miss->family->name);
}
