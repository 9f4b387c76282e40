#include "command/job/conversion.h"

#include "base/text.h"
#include "policy/arrange/arrange.h"
#include "weights/adapter/merge.h"

#include "command/job/fingerprint.h"
#include "command/job/model_name.h"

#include "command/job/runtime_choice.h"
#include "os/path.h"
#include "policy/arrange/prepare.h"
#include "policy/detect/head_order.h"
#include "policy/keys/private.h"
#include "policy/runtime/runtime.h"
#include "read/quantized/open.h"
#include "write/run/erasure.h"
#include "write/run/k_norms.h"

#include <math.h>
#include <string.h>

static bool add_read_file(tg_conversion *c, const char *path, tg_error *err) {
    return !path || tg_file_set_add(&c->arena, &c->read_files, path, path, err);
}

static bool add_logged(tg_conversion *c, const tg_source_log *log, tg_error *err) {
    for (size_t i = 0; i < log->records.count; i++)
        if (!add_read_file(c, log->records.items[i].path, err))
            return false;
    for (size_t i = 0; i < log->consulted.count; i++)
        if (!add_read_file(c, log->consulted.items[i], err))
            return false;
    return true;
}

static bool list_read_files(tg_conversion *c, tg_error *err) {
    for (size_t i = 0; i < c->group_count; i++)
        if (!add_logged(c, &c->groups[i].inputs.data, err) ||
            !add_logged(c, &c->groups[i].inputs.settings, err))
            return false;
    return add_logged(c, &c->surveyed.data, err) && add_logged(c, &c->surveyed.settings, err) &&
           add_read_file(c, c->input, err) && add_read_file(c, c->settings->jobs, err);
}

// The output's stem, as the UTF-8 that GGUF demands.
static const char *default_name(tg_arena *arena, const char *path, const tg_runtimes *runtimes,
                                tg_error *err) {
    const char *name = tg_path_name(path);
    size_t size = tg_stem_length(name);
    char *stem = tg_arena_text(arena, name, size, err);
    for (size_t at = 0, length; stem && at < size; at += length) {
        length = tg_utf8_sequence(stem + at, size - at);
        if (length == 0) {
            stem[at] = '_';
            length = 1;
        }
    }
    return stem ? tg_runtimes_neutral_name(arena, runtimes, stem, err) : NULL;
}

// The file's name may depend on the plan, and the plan holds the name, so it may be made twice.
static bool plan_target(tg_conversion *c, const tg_output_group *group, tg_target *target,
                        tg_error *err) {
    const tg_outline *outline = group->outline;
    const tg_output_pattern *pattern = &group->part->pattern;
    target->path = pattern->shown;
    if (tg_output_pattern_has_type(pattern)) {
        tg_request request = target->request;
        target->request.name = request.name ? request.name : "";
        if (!tg_target_plan(target, outline, NULL, err))
            return false;
        target->request = request;
        const char *type = request.max_size ? tg_budget_label(&c->arena, request.max_size, err)
                                            : target->layout.plan->type_name;
        target->path = type ? tg_output_pattern_fill(&c->arena, pattern, type,
                                                     tg_runtimes_container(outline->runtimes), err)
                            : NULL;
    }
    // llama.cpp recognises some models by their name, such as Phi-3 for its tokenizer.
    const tg_pair *own_name = tg_metadata_find(&outline->model->metadata, TG_KEY_NAME);
    if (!target->request.name && outline->main->component == TG_LANGUAGE_MODEL &&
        tg_is_llama_cpp_metadata(&outline->model->metadata) && own_name &&
        !tg_private_content(own_name))
        target->request.name = tg_metadata_string(&outline->model->metadata, TG_KEY_NAME);
    if (target->path && !target->request.name)
        target->request.name = default_name(&c->arena, target->path, outline->runtimes, err);
    return target->path && target->request.name && tg_target_plan(target, outline, NULL, err);
}

// Rounding to the nearest step undoes a change that is smaller than half of one.
static bool keep_adapters(tg_conversion *c, tg_target *target, const tg_kernels *kernels,
                          tg_error *err) {
    const tg_outline *outline = target->layout.plan->outline;
    tg_kept_change nearest, dithered;
    if (!tg_measure_erasure(target->layout.plan, kernels, c->settings->encoding, &nearest, err))
        return false;
    if (!(nearest.at_most < 0.9))
        return true;
    target->request.dithers_adapters = true;
    if (!tg_target_plan(target, outline, NULL, err) ||
        !tg_measure_erasure(target->layout.plan, kernels, c->settings->encoding, &dithered, err))
        return false;
    const char *type = target->layout.plan->type_name;
    if (dithered.at_most < 0.5)
        return tg_notice_add(&c->arena, &c->value_notices, err, TG_NOTICE_ADAPTER_ERASED,
                             "rounding the weights to %s keeps only about %.0f%% of the adapter's "
                             "change; merge into the model's "
                             "BF16 or F16 release, or choose a wider type",
                             type, 100 * fmax(dithered.share, 0));
    return tg_notice_add(
        &c->arena, &c->value_notices, err, TG_NOTICE_ADAPTER_DITHERED,
        "plain rounding to %s would keep about %.0f%% of the adapter's change, so the "
        "merged weights are rounded without bias; a wider type would add less noise",
        type, 100 * fmax(nearest.share, 0));
}

// Opens the input and the files that the settings name. `inputs` is filled in, in c->arena.
static const tg_model *open_inputs(tg_conversion *c, tg_arena *arena, const tg_settings *settings,
                                   const tg_kernels *kernels, bool hashing, tg_inputs *inputs,
                                   tg_request *request, tg_error *err) {
    *inputs = tg_inputs_in(&c->arena);
    inputs->data.hash = hashing ? kernels->hash : NULL;
    inputs->data.listings = c->batch ? &c->batch->listings : NULL;
    const tg_model *model = tg_model_open(arena, &inputs->data, c->input, kernels, err);
    if (!model || !tg_settings_request(arena, settings, kernels, inputs, request, err))
        return NULL;
    if (!request->policy)
        request->policy = c->batch ? c->batch->builtin_policy : tg_policy_builtin(arena, err);
    return request->policy ? model : NULL;
}

static bool open_group(tg_conversion *c, tg_output_group *group, const tg_runtimes *runtimes,
                       const tg_kernels *kernels, bool hashing, tg_error *err) {
    tg_inputs *inputs = &group->inputs;
    tg_request *request = &group->request;
    const tg_model *model =
        open_inputs(c, &c->arena, &group->part->settings, kernels, hashing, inputs, request, err);
    if (!model || !tg_part_narrow_request(&c->arena, group->part, request, err))
        return false;

    request->runtimes = runtimes;
    if (!tg_choose_runtimes_by_input(&c->arena, group->part, model, request, &c->value_notices,
                                     err))
        return false;
    model = tg_restore_head_order(&c->arena, model, request, err);
    model = model ? tg_merge_adapters(&c->arena, model, request, kernels, err) : NULL;
    group->outline = model ? tg_prepare_outline(&c->arena, model, request, err) : NULL;
    // When every component is written, an adapter changes one of them.
    return group->outline &&
           (c->settings->each_component || tg_check_adapters_reach(group->outline, err)) &&
           tg_hash_shared_recipe(&inputs->data, request, c->settings->encoding, kernels->hash,
                                 &group->shared_recipe, err) &&
           tg_check_k_norms(&c->arena, group->outline, kernels, &c->value_notices, err);
}

static const tg_output_group *group_for(tg_conversion *c, const tg_part *part, const tg_mix *mix,
                                        const tg_kernels *kernels, bool hashing, tg_error *err) {
    const tg_runtimes *runtimes;
    if (!tg_choose_runtimes_by_options(part, mix, &runtimes, err))
        return NULL;
    for (size_t i = 0; i < c->group_count; i++)
        if (c->groups[i].part == part && c->groups[i].asked == runtimes)
            return &c->groups[i];
    tg_output_group *group = &c->groups[c->group_count++];
    group->part = part;
    group->asked = runtimes;
    bool ok = open_group(c, group, runtimes, kernels, hashing, err);
    if (ok && part->pattern.adds_extension && tg_runtimes_need_safetensors(group->outline))
        ok = open_group(c, group, tg_runtimes_for_safetensors(runtimes), kernels, hashing, err);
    return ok ? group : NULL;
}

static bool plan_targets(tg_conversion *c, const tg_part *part, const tg_kernels *kernels,
                         bool hashing, tg_error *err) {
    tg_index places = {0};
    for (size_t i = 0; i < part->settings.mix_count; i++) {
        const tg_output_group *group =
            group_for(c, part, part->settings.mixes[i], kernels, hashing, err);
        if (!group)
            return false;
        size_t index = c->target_count++;
        tg_target *target = &c->targets[index];
        *target = (tg_target){.request = group->request};
        target->request.mix = part->settings.mixes[i];
        // A VAE follows no quantized type, so its file need not be able to hold one.
        if (group->request.runtimes != group->asked &&
            tg_runtimes_container(group->outline->runtimes) != TG_GGUF &&
            tg_request_find_type(&target->request, TG_KIND_BLOCK)) {
            target->request.mix = NULL;
            if (!tg_notice_add(&c->arena, &c->value_notices, err, TG_NOTICE_VAE_KEPT,
                               "ComfyUI loads this network only as floats, in a safetensors file"))
                return false;
        }
        // Under `each`, the components keep the source's codes.
        target->request.floats_only =
            !part->name && !tg_request_find_type(&target->request, TG_KIND_SCALED);
        if (!plan_target(c, group, target, err) || !keep_adapters(c, target, kernels, err) ||
            !tg_hash_recipe(target, group->shared_recipe, kernels->hash, &c->recipes[index], err))
            return false;
        const char *place = tg_place_key(&c->arena, target->path, err);
        size_t twin = place ? tg_index_find(&places, place) : TG_NOT_FOUND;
        if (twin == TG_NOT_FOUND) {
            if (!place || !tg_index_put(&c->arena, &places, place, index, err))
                return false;
            continue;
        }
        // A component that does not follow --type gives the same file for several types. It is
        // written once.
        if (c->recipes[twin] != c->recipes[index])
            return tg_fail(err, TG_ERROR_USAGE,
                           "%s: two of the types would both get this name; leave auto out of "
                           "--type, or convert them one at a time with -o",
                           target->path);
        tg_arena_free(&target->arena);
        c->target_count--;
    }
    return true;
}

static bool list_parts(tg_conversion *c, const tg_kernels *kernels, tg_error *err) {
    tg_part whole = {.settings = *c->settings, .pattern = c->pattern};
    if (!c->settings->each_component) {
        tg_part *only = TG_PUSH(&c->arena, &c->parts, err);
        if (only)
            *only = whole;
        return only != NULL;
    }
    tg_arena scratch = {0};
    tg_request request;
    const tg_model *model =
        open_inputs(c, &scratch, c->settings, kernels, false, &c->surveyed, &request, err);
    request.runtimes = NULL;
    const tg_outline *survey = model ? tg_outline_as_is(&scratch, model, &request, err) : NULL;
    bool ok = survey &&
              tg_parts_of_components(&c->arena, &whole, survey, &c->parts, &c->value_notices, err);
    tg_arena_free(&scratch);
    return ok;
}

static bool plan_conversion(tg_conversion *c, const tg_kernels *kernels, bool hashing,
                            tg_error *err) {
    const tg_settings *settings = c->settings;
    if (!tg_output_pattern_make(&c->arena, c->input, settings, c->batch != NULL, &c->pattern, err))
        return false;
    if (settings->mix_count > 1 && !tg_output_pattern_has_type(&c->pattern))
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: several types need several names; put {type} in the name, or end it "
                       "with a slash to name a folder",
                       c->pattern.shown);
    bool ok = list_parts(c, kernels, err);
    for (size_t i = 0; ok && i < c->parts.count; i++)
        ok = plan_targets(c, &c->parts.items[i], kernels, hashing, err);
    return ok;
}

const tg_output_group *tg_conversion_group_of(const tg_conversion *c, size_t index) {
    const tg_output_group *group = c->groups;
    while (group->outline != c->targets[index].layout.plan->outline)
        group++;
    return group;
}

bool tg_conversion_check_notices(tg_conversion *c, tg_error *err) {
    c->notices = (tg_notices){0};
    for (size_t i = 0; i < c->group_count; i++)
        if (!tg_notices_merge(&c->arena, &c->notices, &c->groups[i].outline->notices, err))
            return false;
    for (size_t i = 0; i < c->target_count; i++)
        if (!tg_notices_merge(&c->arena, &c->notices, &c->targets[i].layout.plan->notices, err))
            return false;
    if (!tg_notices_merge(&c->arena, &c->notices, &c->value_notices, err))
        return false;
    return tg_notices_judge(&c->notices, &c->settings->gate, TG_ERROR_REFUSED, c->input,
                            "not converted", err);
}

bool tg_conversion_plan(tg_conversion *c, const tg_kernels *kernels, bool hashing, tg_error *err) {
    c->planned = plan_conversion(c, kernels, hashing, err);
    return list_read_files(c, err) && c->planned;
}

void tg_conversion_free(tg_conversion *c) {
    for (size_t i = 0; i < c->target_count; i++)
        tg_arena_free(&c->targets[i].arena);
    tg_arena_free(&c->arena);
}
