#include "policy/arrange/arrange.h"

#include "base/buffer.h"
#include "base/text.h"
#include "policy/arrange/common/draft.h"
#include "policy/runtime/runtime.h"

#include <string.h>

static bool fail_unknown_family(tg_arranger *a, const tg_policy *policy, const char *name) {
    tg_suggestion suggestion = {.typed = name};
    tg_buffer text = {0};
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        if (family->abstract)
            continue;
        tg_suggestion_offer(&suggestion, family->name);
        tg_buffer_format(&text, "%s%s", text.size > 0 ? ", " : "", family->name);
    }
    const char *known = tg_buffer_finish(&text, a->scratch, a->err);
    const char *hint = suggestion.best ? tg_arena_format(a->scratch, a->err,
                                                         " (did you mean '%s'?)", suggestion.best)
                                       : "";
    return known && hint &&
           tg_fail(a->err, TG_ERROR_USAGE,
                   "--arch: there is no family '%s'%s; to change only the architecture, pass --set "
                   "general.architecture=str:%s\nThe families are %s",
                   name, hint, name, known);
}

static bool find_submodels(tg_arranger *a) {
    const char *name = a->request->family;
    const tg_policy *policy = a->request->policy;
    if (!policy && !(policy = tg_policy_builtin(a->arena, a->err)))
        return false;
    a->policy = policy;
    const tg_family *forced = name ? tg_policy_family(policy, name) : NULL;
    if (name && !forced)
        return fail_unknown_family(a, policy, name);
    return tg_rule_out_engines(a, &policy, &forced) && tg_find_submodels(a, policy, forced);
}

// A llama.cpp file has keys that are named after its architecture, so that name must stay.
static const char *choose_architecture(const tg_arranger *a) {
    const tg_submodel *submodel = a->outline->main;
    const tg_metadata *metadata = &a->model->metadata;
    const char *own = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    bool generic = tg_family_is_generic(submodel->family);
    if (own && submodel->component == TG_LANGUAGE_MODEL && !a->config)
        return own;
    if (own && !submodel->family->engine.runtime && tg_is_llama_cpp_metadata(metadata) &&
        (generic || tg_index_find(&a->model->index, "token_embd.weight") != TG_NOT_FOUND))
        return own;
    if (generic && submodel->component != TG_DENOISER)
        return submodel->component == TG_TEXT_ENCODER ? "t5encoder"
                                                      : tg_component_name(submodel->component);
    return submodel->family->architecture;
}

static bool arrange(tg_arranger *a, tg_companion_request *needed) {
    tg_outline *outline = a->outline;
    if (!tg_notices_merge(a->arena, &outline->notices, &a->model->notices, a->err) ||
        !find_submodels(a) || !tg_choose_language_model(a) || !tg_select_submodels(a))
        return false;
    outline->family = outline->main->family->name;
    outline->architecture = choose_architecture(a);
    if (!(a->config ? tg_make_language_model(a) : tg_make_tensors(a)) || !tg_repair_shapes(a))
        return false;
    if ((a->request->donor && !tg_check_donor(a)) || !tg_inherit_metadata(a) ||
        !tg_record_transforms(a))
        return false;
    if (outline->as_is)
        return true;
    return (!tg_keeps_tensors(a) || tg_check_language_model_file(a)) &&
           tg_request_companions(a, needed);
}

static tg_arranger arranger_for(tg_arena *arena, tg_arena *scratch, tg_outline *outline,
                                const tg_request *request, tg_error *err) {
    return (tg_arranger){.arena = arena,
                         .scratch = scratch,
                         .err = err,
                         .request = request,
                         .model = outline->model,
                         .path = outline->model->checkpoint->path,
                         .outline = outline};
}

static tg_outline *begin(tg_arena *arena, const tg_model *model, const tg_request *request,
                         bool as_is, const tg_companions *early, tg_companion_request *needed,
                         tg_error *err) {
    *needed = (tg_companion_request){0};
    tg_outline *outline = TG_NEW(arena, tg_outline, 1, err);
    if (!outline)
        return NULL;
    *outline = (tg_outline){.model = model, .as_is = as_is};
    tg_arena scratch = {0};
    tg_arranger a = arranger_for(arena, &scratch, outline, request, err);
    a.early = early;
    bool ok = arrange(&a, needed);
    tg_arena_free(&scratch);
    return ok ? outline : NULL;
}

tg_outline *tg_outline_begin(tg_arena *arena, const tg_model *model, const tg_request *request,
                             const tg_companions *early, tg_companion_request *needed,
                             tg_error *err) {
    bool as_is = request->runtimes && tg_runtimes_all(request->runtimes, TG_KEEPS_SOURCE_LAYOUT);
    return begin(arena, model, request, as_is, early, needed, err);
}

// No file of a fragment would load, so that is no reason to refuse one.
static void excuse_fragment(tg_outline *outline) {
    enum {
        FEW_TENSORS = 4
    };
    static const tg_notice_kind unloadable[] = {
        TG_NOTICE_CONFIG_MISMATCH, TG_NOTICE_INCOMPLETE_MODEL, TG_NOTICE_MISSING_METADATA,
        TG_NOTICE_NOT_RENAMED,     TG_NOTICE_UNLOADABLE,       TG_NOTICE_UNSUPPORTED_MODEL};
    outline->is_fragment |= outline->model->tensors.count <= FEW_TENSORS;
    for (size_t i = 0; outline->is_fragment && i < outline->notices.count; i++) {
        tg_notice *notice = &outline->notices.items[i];
        for (size_t k = 0; k < TG_COUNT(unloadable); k++)
            if (notice->kind == unloadable[k])
                *notice = (tg_notice){TG_NOTICE_RUNTIME_CONFLICT, TG_WARNING, notice->message};
    }
}

bool tg_outline_finish(tg_arena *arena, tg_outline *outline, const tg_request *request,
                       const tg_companions *companions, tg_error *err) {
    tg_arena scratch = {0};
    tg_arranger a = arranger_for(arena, &scratch, outline, request, err);
    bool ok = (outline->as_is || (tg_add_companions(&a, companions) &&
                                  tg_place_prediction_markers(&a, companions))) &&
              tg_classify_tensors(&a) && tg_add_outline_notices(&a) &&
              (outline->as_is || tg_note_language_model(&a, companions));
    excuse_fragment(outline);
    tg_arena_free(&scratch);
    return ok;
}

const tg_outline *tg_outline_as_is(tg_arena *arena, const tg_model *model,
                                   const tg_request *request, tg_error *err) {
    tg_request used = {
        .policy = request->policy, .family = request->family, .runtimes = request->runtimes};
    tg_companion_request none;
    tg_outline *outline = begin(arena, model, &used, true, NULL, &none, err);
    return outline && tg_outline_finish(arena, outline, &used, &(tg_companions){0}, err) ? outline
                                                                                         : NULL;
}
