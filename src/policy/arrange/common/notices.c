// Notices about an outline: an unknown family, and what the runtimes have to say about it.
#include "base/buffer.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/runtime/runtime.h"

#include <string.h>

enum {
    MODULES_SHOWN = 8,
    LONGEST_MODULE_SHOWN = 60
};

// The distinct first words of the main submodel's names.
static const char *list_modules(tg_arrangement *a) {
    const char *seen[MODULES_SHOWN];
    size_t count = 0;
    tg_buffer text = {0};
    for (size_t i = 0; i < a->outline->tensors.count; i++) {
        const tg_output_tensor *tensor = &a->outline->tensors.items[i];
        size_t length = strcspn(tensor->local_name, "."), known = 0;
        while (known < count && strncmp(seen[known], tensor->local_name, length + 1) != 0)
            known++;
        if (tensor->submodel != a->outline->main || known < count || length > LONGEST_MODULE_SHOWN)
            continue;
        tg_buffer_text(&text, count > 0 ? ", " : "");
        if (count == MODULES_SHOWN) {
            tg_buffer_text(&text, "...");
            break;
        }
        seen[count++] = tensor->local_name;
        // The whole of the first name, so that the user has one to write a family from.
        tg_buffer_format(&text, "%.*s", count == 1 ? 200 : (int)length, tensor->local_name);
        tg_buffer_text(&text, count > 1 && tensor->local_name[length] ? ".*" : "");
    }
    return tg_buffer_finish(&text, a->scratch, a->err);
}

static bool warn_of_unknown_family(tg_arrangement *a) {
    // A vision projector that is only being checked needs no family.
    if (strcmp(a->outline->family, "generic") != 0 || a->request->family ||
        (a->outline->has_source_names && tg_is_projector_metadata(&a->model->metadata)))
        return true;
    const char *modules = list_modules(a);
    return modules &&
           tg_add_outline_notice(
               a, TG_NOTICE_UNKNOWN_FAMILY,
               "no known family has these names (%s), so the cautious generic policy applies, "
               "under the label '%s'; to add a family, pass --policy (see docs/policy-files.md)",
               modules, a->outline->architecture);
}

// The architecture may come from a llama.cpp input, from a policy or from --set.
static bool note_refused_architecture(tg_arrangement *a) {
    const char *set = tg_key_edits_string(&a->request->edits, TG_KEY_ARCHITECTURE);
    const char *architecture = set ? set : a->outline->architecture;
    const char *cause = tg_runtimes_check_architecture(a->outline, architecture);
    tg_notice_kind kind = TG_NOTICE_RUNTIME_LIMIT;
    if (a->request->runtimes)
        kind = set ? TG_NOTICE_RUNTIME_CONFLICT : TG_NOTICE_UNLOADABLE;
    return !cause || tg_add_outline_notice(
                         a, kind,
                         "general.architecture is '%s', and %s; for that runtime, convert the "
                         "original checkpoint and leave the key as togguf sets it",
                         architecture, cause);
}

// Refuses a file that is for an engine although --runtime names another runtime.
static bool refuse_ignored_runtime(tg_arrangement *a) {
    const tg_runtimes *requested = a->request->runtimes;
    return !requested || requested == a->outline->runtimes || !a->outline->engine->runtime ||
           tg_add_outline_notice(
               a, TG_NOTICE_UNLOADABLE,
               "a file of the architecture %s is for its own engine, and does not "
               "load in the runtime '%s'; leave out --runtime",
               a->outline->architecture, tg_runtimes_name(requested));
}

bool tg_review_model(tg_arrangement *a) {
    return tg_classify_tensors(a) && tg_warn_of_near_miss(a) && warn_of_unknown_family(a) &&
           refuse_ignored_runtime(a) && tg_warn_of_missing_layers(a);
}

bool tg_review_loading(tg_arrangement *a) {
    return tg_runtimes_warn_of_missing_metadata(a->arena, a->outline, &a->request->edits.set,
                                                a->err) &&
           note_refused_architecture(a) && tg_runtimes_note_conflicts(a->arena, a->outline, a->err);
}
