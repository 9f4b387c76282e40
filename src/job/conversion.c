#include "job/conversion.h"

#include "adapter/merge.h"
#include "arrange/arrange.h"
#include "base/text.h"
#include "job/destination.h"
#include "job/fingerprint.h"
#include "os/path.h"
#include "run/prepare.h"
#include "runtime/runtime.h"
#include "scheme/open.h"
#include "verify/erasure.h"
#include "verify/k_norms.h"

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
static const char *default_name(tg_arena *arena, const char *path, tg_error *err) {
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
    return stem;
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
        target->path = tg_output_pattern_fill(&c->arena, pattern, target->layout.plan->type_name,
                                              tg_runtimes_container(outline->runtimes), err);
    }
    // llama.cpp recognises some models by their name, such as Phi-3 for its tokenizer.
    if (!target->request.name && outline->main->component == TG_LANGUAGE_MODEL &&
        tg_is_llama_cpp_metadata(&outline->model->metadata))
        target->request.name = tg_metadata_string(&outline->model->metadata, TG_KEY_NAME);
    if (target->path && !target->request.name)
        target->request.name = default_name(&c->arena, target->path, err);
    return target->path && target->request.name && tg_target_plan(target, outline, NULL, err);
}

// The runtimes that the output of this mix is for. Its name and its types decide between the
// containers, and the planner refuses a type that the container can't hold.
static bool choose_runtimes(const tg_part *part, const tg_mix *mix, const tg_runtimes **runtimes,
                            tg_error *err) {
    tg_request request = part->settings.request;
    request.mix = mix;
    tg_type scaled = tg_request_find_type(&request, TG_KIND_SCALED);
    bool named_gguf = !part->pattern.adds_extension && tg_names_gguf(part->pattern.shown);
    *runtimes = request.runtimes;
    if (part->beside_denoiser) // it has chosen for itself
        return true;
    if (tg_names_safetensors(part->pattern.shown))
        *runtimes =
            scaled || part->name ? tg_runtimes_for_scaled_layers() : tg_runtimes_for_safetensors();
    else if (tg_mix_is_scaled(mix) && !named_gguf)
        *runtimes = tg_runtimes_for_scaled_layers();
    if (*runtimes == tg_runtimes_for_safetensors() && request.runtimes &&
        tg_runtimes_all(request.runtimes, TG_RUNS_LANGUAGE_MODELS))
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: the runtime '%s' loads only GGUF files; give the output a .gguf name, "
                       "or leave --runtime out",
                       part->pattern.shown, tg_runtimes_name(request.runtimes));
    return *runtimes != tg_runtimes_for_scaled_layers() ||
           tg_runtimes_also_load(request.runtimes, scaled) ||
           tg_fail(err, TG_ERROR_USAGE,
                   "%s is ComfyUI's format, and does not load in the runtime '%s'; ask for q8_0, "
                   "or leave --runtime out",
                   tg_type_of(scaled)->lower_case_name, tg_runtimes_name(request.runtimes));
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
    if (!request->policy && c->batch)
        request->policy = c->batch->builtin_policy;
    return model;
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
    model = tg_merge_adapters(&c->arena, model, request, kernels, err);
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
    if (!choose_runtimes(part, mix, &runtimes, err))
        return NULL;
    for (size_t i = 0; i < c->group_count; i++)
        if (c->groups[i].part == part && c->groups[i].request.runtimes == runtimes)
            return &c->groups[i];
    tg_output_group *group = &c->groups[c->group_count++];
    group->part = part;
    return open_group(c, group, runtimes, kernels, hashing, err) ? group : NULL;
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
        if (!plan_target(c, group, target, err) ||
            !tg_check_erasure(&c->arena, target->layout.plan, kernels, c->settings->encoding,
                              &c->value_notices, err) ||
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
    const tg_notice *warning = tg_notices_first(&c->notices, TG_WARNING);
    return !c->settings->strict || !warning ||
           tg_fail(err, TG_ERROR_STRICT,
                   "%s: not converted, because --strict allows no warning:\n%s", c->input,
                   warning->message);
}

bool tg_conversion_check_replaceable(const tg_conversion *c, size_t index, tg_error *err) {
    const char *path = c->targets[index].path;
    // The schedule has compared the jobs' paths, but only the file system knows all the names that
    // it takes for one, such as two forms of an accented letter.
    const char *owner = c->batch ? tg_file_set_find(&c->batch->outputs, path) : NULL;
    if (owner)
        return tg_fail(err, TG_ERROR_EXISTS,
                       "%s: it is the output of %s under another name; rename one input, or give "
                       "each an \"output\" in a job file",
                       path, owner);
    return (!c->batch || tg_destination_spare_inputs(path, &c->batch->inputs, err)) &&
           tg_destination_check_replaceable(path, err);
}

static bool check_single_target(const tg_conversion *c, size_t index, tg_error *err) {
    return (c->settings->dry_run && !c->settings->force) ||
           tg_destination_check_free(c->targets[index].path, c->settings->force, err);
}

static bool check_batch_target(tg_conversion *c, size_t index, tg_error *err) {
    const tg_target *target = &c->targets[index];
    tg_existing_output *existing = &c->existing[index];
    if (!tg_output_examine(&c->arena, target, c->recipes[index], existing, err))
        return false;
    if (c->settings->force && existing->state != TG_OUTPUT_ABSENT)
        existing->state = TG_OUTPUT_STALE;
    if (existing->state == TG_OUTPUT_FOREIGN)
        return tg_fail(err, TG_ERROR_EXISTS,
                       "%s: it already exists and togguf did not write it; move it, or pass "
                       "--force to replace it",
                       target->path);
    if (existing->state == TG_OUTPUT_OTHER_COMPONENT)
        return tg_fail(err, TG_ERROR_EXISTS,
                       "%s: it already exists and was made with --component %s; give each "
                       "component a folder of its own with -o, or pass --force to replace it",
                       target->path, existing->holds);
    if (existing->state == TG_OUTPUT_OTHER_MODEL)
        return tg_fail(err, TG_ERROR_EXISTS,
                       "%s: it already exists and holds another model, of the family %s; choose "
                       "another name with -o, or pass --force to replace it",
                       target->path, existing->holds);
    return existing->state == TG_OUTPUT_SAME_RECIPE ||
           tg_conversion_check_replaceable(c, index, err);
}

bool tg_conversion_prepare(tg_conversion *c, const tg_kernels *kernels, bool hashing,
                           tg_error *err) {
    c->planned = plan_conversion(c, kernels, hashing, err);
    if (!list_read_files(c, err) || !c->planned)
        return false;
    for (size_t i = 0; i < c->target_count; i++) {
        const char *path = c->targets[i].path;
        if (!tg_destination_check_kind(path, err) ||
            !tg_destination_spare_inputs(path, &c->read_files, err) ||
            !(c->batch ? check_batch_target(c, i, err) : check_single_target(c, i, err)))
            return false;
    }
    return tg_conversion_check_notices(c, err);
}

void tg_conversion_free(tg_conversion *c) {
    for (size_t i = 0; i < c->target_count; i++)
        tg_arena_free(&c->targets[i].arena);
    tg_arena_free(&c->arena);
}
