// `forced` is NULL, or the family of --arch.
#include "policy/arrange/arrange.h"

#include "policy/arrange/acestep/acestep.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/arrange/diffusion/diffusion.h"
#include "policy/arrange/llamacpp/llamacpp.h"
#include "policy/runtime/runtime.h"

#include <string.h>

typedef bool arranger(tg_arrangement *a, const tg_family *forced);

static bool is_for_llamacpp(const tg_request *request) {
    return request->runtimes == tg_runtimes_for_language_models();
}

static bool is_for_any_program(const tg_request *request) {
    return request->runtimes == tg_runtimes_for_safetensors(NULL);
}

// Every tensor keeps its name, but for the prefix of one submodel that is taken out of several.
static bool keep_tensors(tg_arrangement *a, tg_tensor_rule *keep) {
    tg_outline *outline = a->outline;
    outline->has_source_names = true;
    if (!tg_select_submodels(a, true))
        return false;
    bool taken_out =
        outline->submodels.count > 1 && tg_outline_count_selected(outline, TG_COMPONENT_COUNT) == 1;
    for (size_t i = 0; i < outline->submodels.count; i++) {
        tg_submodel *submodel = &outline->submodels.items[i];
        submodel->output_prefix = taken_out && !submodel->keeps_prefix ? "" : NULL;
        if (!tg_settle_naming(a, submodel))
            return false;
    }
    return tg_make_tensors(a, NULL, keep) && tg_index_tensors(a);
}

static bool keep_but_for_interleaving(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed) {
    *absorbed = false;
    return tg_keep_name(a, tensor) && tg_transform_tensor(a, tensor, TG_NOT_INTERLEAVED);
}

// A safetensors file of plain floats is for no runtime in particular.
static bool arrange_plainly(tg_arrangement *a, const tg_family *forced) {
    (void)forced;
    return keep_tensors(a, keep_but_for_interleaving) && tg_check_donor(a, NULL, false) &&
           tg_inherit_metadata(a, "", "") && tg_record_transforms(a) && tg_classify_tensors(a);
}

static bool arrange_for_runtimes(tg_arrangement *a, const tg_family *forced) {
    if (forced && tg_family_is_architecture(forced) != is_for_llamacpp(a->request))
        return tg_fail(a->err, TG_ERROR_USAGE,
                       "--arch %s: the families of docs/llamacpp.md, such as llamacpp-llama, "
                       "go with --runtime llamacpp, and no others do; leave out --arch",
                       forced->name);
    if (is_for_llamacpp(a->request))
        return tg_arrange_for_llamacpp(a, forced) && tg_check_dropped_copies(a);
    if (!tg_select_submodels(a, false))
        return false;
    bool arranged =
        a->outline->engine->runtime ? tg_arrange_for_acestep(a) : tg_arrange_for_diffusion(a);
    return arranged && tg_check_dropped_copies(a);
}

static bool arrange_names(tg_arrangement *a, const tg_family *forced) {
    (void)forced;
    return tg_select_submodels(a, false) && tg_name_for_diffusion(a);
}

static bool describe_as_stored(tg_arrangement *a, const tg_family *forced) {
    tg_outline *outline = a->outline;
    bool is_gguf = a->model->checkpoint->container == TG_GGUF;
    outline->metadata = a->model->metadata;
    if (is_for_llamacpp(a->request) && is_gguf)
        tg_take_as_llamacpp_file(a, forced);
    if (!keep_tensors(a, tg_keep_as_stored) || !tg_check_stored_transforms(a))
        return false;
    if (is_for_any_program(a->request))
        return tg_classify_tensors(a);
    bool for_acestep = outline->engine->runtime && !outline->conventions.follows_config;
    if (for_acestep)
        tg_take_as_acestep_file(a);
    if (!tg_review_model(a))
        return false;
    // A checkpoint that is only being inspected can still get its metadata from a donor.
    if (!is_gguf)
        return true;
    if (for_acestep && !tg_check_acestep_needs(a))
        return false;
    return tg_runtimes_warn_of_missing_metadata(a->arena, outline, &(tg_metadata){0}, a->err);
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

static const tg_outline *make(tg_arena *arena, const tg_model *model,
                              const tg_description *description, const tg_request *request,
                              arranger *arrange, tg_error *err) {
    const tg_family *forced = description->forced;
    const tg_policy *policy = description->policy;
    bool as_stored = arrange == describe_as_stored || arrange == arrange_plainly;
    description =
        tg_description_for_runtimes(arena, model, description, request->runtimes, as_stored, err);
    tg_outline *outline = description ? TG_NEW(arena, tg_outline, 1, err) : NULL;
    tg_submodel *submodels =
        outline ? TG_NEW(arena, tg_submodel, description->submodels.count, err) : NULL;
    if (!submodels)
        return NULL;
    outline->model = model;
    outline->submodels.count = outline->submodels.capacity = description->submodels.count;
    outline->submodels.items = memcpy(submodels, description->submodels.items,
                                      description->submodels.count * sizeof *submodels);
    tg_arena scratch = {0};
    tg_arrangement a = {.arena = arena,
                        .scratch = &scratch,
                        .err = err,
                        .request = request,
                        .policy = policy,
                        .model = model,
                        .path = model->checkpoint->path,
                        .outline = outline,
                        .submodel_of = description->submodel_of,
                        .heads_remedy = "pass --arch llm"};
    bool ok =
        tg_notices_merge(arena, &outline->notices, &model->notices, err) && arrange(&a, forced);
    tg_arena_free(&scratch);
    excuse_fragment(outline);
    return ok ? outline : NULL;
}

const tg_outline *tg_arrange(tg_arena *arena, const tg_model *model,
                             const tg_description *description, const tg_request *request,
                             tg_error *err) {
    return make(arena, model, description, request,
                is_for_any_program(request) ? arrange_plainly : arrange_for_runtimes, err);
}

bool tg_arrange_can_untie(const tg_model *model, const tg_request *request) {
    return is_for_llamacpp(request) && !tg_is_llamacpp_file(model);
}

const tg_outline *tg_arrange_names(tg_arena *arena, const tg_model *model,
                                   const tg_description *description, tg_error *err) {
    return make(arena, model, description, &(tg_request){0}, arrange_names, err);
}

const tg_outline *tg_outline_as_stored(tg_arena *arena, const tg_model *model,
                                       const tg_description *description,
                                       const tg_runtimes *runtimes, tg_error *err) {
    tg_request request = {.family = description->forced ? description->forced->name : NULL,
                          .runtimes = runtimes};
    return make(arena, model, description, &request, describe_as_stored, err);
}
