#include "base/buffer.h"
#include "base/text.h"
#include "plan/outliner.h"

#include <string.h>

static bool fail_unknown_family(tg_outliner *o, const tg_policy *policy, const char *name) {
    tg_suggestion suggestion = {.typed = name};
    tg_buffer text = {0};
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        if (family->abstract)
            continue;
        tg_suggestion_offer(&suggestion, family->name);
        tg_buffer_format(&text, "%s%s", text.size > 0 ? ", " : "", family->name);
    }
    const char *known = tg_buffer_finish(&text, o->scratch, o->err);
    const char *hint = suggestion.best ? tg_arena_format(o->scratch, o->err,
                                                         " (did you mean '%s'?)", suggestion.best)
                                       : "";
    return known && hint &&
           tg_fail(o->err, TG_ERROR_USAGE,
                   "--arch: there is no family '%s'%s; to change only the label, pass --set "
                   "general.architecture=str:%s\nThe families are %s",
                   name, hint, name, known);
}

static bool find_parts(tg_outliner *o) {
    const char *arch = o->request->arch;
    const tg_policy *policy = o->request->policy;
    if (!policy && !(policy = tg_policy_builtin(o->arena, o->err)))
        return false;
    const tg_family *forced = arch ? tg_policy_family(policy, arch) : NULL;
    if (arch && !forced)
        return fail_unknown_family(o, policy, arch);
    return tg_parts_find(o, policy, forced);
}

// A label that llama.cpp can run comes with keys named after it, and is not ours to replace.
static const char *choose_label(const tg_outliner *o) {
    const tg_family *family = o->outline->main_part->family;
    const tg_metadata *metadata = &o->model->metadata;
    const char *label = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    bool generic = strcmp(family->name, "generic") == 0;
    tg_component component = o->outline->main_part->component;
    if (label &&
        tg_index_find_joined(&metadata->index, label, strlen(label), ".block_count") !=
            TG_NOT_FOUND &&
        family->engine == TG_ENGINE_DIFFUSION &&
        (generic || tg_index_find(&o->model->index, "token_embd.weight") != TG_NOT_FOUND))
        return label;
    if (generic && component != TG_DENOISER)
        return component == TG_TEXT_ENCODER ? "t5encoder" : tg_component_name(component);
    return family->label;
}

static bool build(tg_outliner *o) {
    tg_outline *outline = o->outline;
    outline->model = o->model;
    if (!tg_notices_merge(o->arena, &outline->notices, &o->model->notices, o->err) ||
        !find_parts(o) || !tg_parts_select(o))
        return false;
    outline->family = outline->main_part->family->name;
    outline->architecture = choose_label(o);
    return tg_items_make(o) && tg_supplies_gather(o) && tg_traits_assign(o) && tg_advise(o);
}

static const tg_outline *make(tg_arena *arena, const tg_model *model, const tg_request *request,
                              bool faithful, tg_error *err) {
    tg_arena scratch = {0};
    tg_outliner outliner = {.arena = arena,
                            .scratch = &scratch,
                            .err = err,
                            .request = request,
                            .model = model,
                            .path = model->checkpoint->path,
                            .outline = TG_NEW(arena, tg_outline, 1, err),
                            .faithful = faithful};
    bool ok = outliner.outline && build(&outliner);
    tg_arena_free(&scratch);
    return ok ? outliner.outline : NULL;
}

const tg_outline *tg_outline_make(tg_arena *arena, const tg_model *model, const tg_request *request,
                                  tg_error *err) {
    return make(arena, model, request, request->safetensors, err);
}

const tg_outline *tg_outline_survey(tg_arena *arena, const tg_model *model,
                                    const tg_request *request, tg_error *err) {
    tg_request naming_only = {.policy = request ? request->policy : NULL,
                              .arch = request ? request->arch : NULL};
    return make(arena, model, &naming_only, true, err);
}
