#include "job/conversion.h"

#include "base/text.h"
#include "job/destination.h"
#include "job/fingerprint.h"
#include "os/path.h"
#include "run/prepare.h"
#include "runtime/runtime.h"
#include "scheme/open.h"
#include "verify/k_norms.h"
#include "verify/verify.h"

#include <string.h>

static bool add_logged(tg_conversion *c, const tg_source_log *log, tg_error *err) {
    for (size_t i = 0; i < log->records.count; i++)
        if (!tg_strings_add(&c->arena, &c->read_paths, log->records.items[i].path, err))
            return false;
    return true;
}

static bool list_read_paths(tg_conversion *c, tg_error *err) {
    const char *job_file = c->settings->jobs;
    return add_logged(c, &c->inputs.data, err) && add_logged(c, &c->inputs.settings, err) &&
           tg_strings_add(&c->arena, &c->read_paths, c->input, err) &&
           (!job_file || tg_strings_add(&c->arena, &c->read_paths, job_file, err));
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
static bool plan_target(tg_conversion *c, tg_target *target, tg_error *err) {
    target->path = c->pattern.path;
    if (tg_output_pattern_has_type(&c->pattern)) {
        tg_request request = target->request;
        target->request.name = request.name ? request.name : "";
        if (!tg_target_plan(target, c->outline, NULL, err))
            return false;
        target->request = request;
        target->path =
            tg_output_pattern_fill(&c->arena, &c->pattern, target->layout.plan->type_name, err);
    }
    if (target->path && !target->request.name)
        target->request.name = default_name(&c->arena, target->path, err);
    return target->path && target->request.name && tg_target_plan(target, c->outline, NULL, err);
}

static bool is_repeat(const tg_conversion *c, const tg_target *target, const tg_target **twin) {
    for (*twin = c->targets; *twin < target; ++*twin)
        if (strcmp((*twin)->path, target->path) == 0)
            return true;
    return false;
}

// Starts the list afresh, because a plan that is made again may say other things than the first.
static bool gather_notices(tg_conversion *c, tg_error *err) {
    c->notices = (tg_notices){0};
    if (!tg_notices_merge(&c->arena, &c->notices, &c->outline->notices, err))
        return false;
    for (size_t i = 0; i < c->target_count; i++)
        if (!tg_notices_merge(&c->arena, &c->notices, &c->targets[i].layout.plan->notices, err))
            return false;
    return tg_notices_merge(&c->arena, &c->notices, &c->value_notices, err);
}

static bool plan_targets(tg_conversion *c, const tg_request *request, tg_error *err) {
    uint64_t sources_hash;
    if (!tg_fingerprint_sources(&c->inputs.data, &sources_hash, err))
        return false;
    for (size_t i = 0; i < c->settings->mix_count; i++) {
        tg_target *target = &c->targets[c->target_count++];
        *target = (tg_target){.request = *request};
        target->request.mix = c->settings->mixes[i];
        if (!plan_target(c, target, err) ||
            !tg_fingerprint_target(target, sources_hash, c->settings->encoding, err))
            return false;
        const tg_target *twin;
        if (!is_repeat(c, target, &twin))
            continue;
        // A component that does not follow --type gives the same file for several types. It is
        // written once.
        if (strcmp(twin->fingerprint.text, target->fingerprint.text) != 0)
            return tg_fail(err, TG_ERROR_USAGE,
                           "%s: two of the types would both get this name; leave auto out of "
                           "--type, or convert them one at a time with -o",
                           target->path);
        tg_arena_free(&target->arena);
        c->target_count--;
    }
    return true;
}

static bool plan_conversion(tg_conversion *c, const tg_kernels *kernels, tg_error *err) {
    const tg_settings *settings = c->settings;
    if (!tg_output_pattern_make(&c->arena, c->input, settings->output, c->updating, &c->pattern,
                                err))
        return false;
    if (settings->mix_count > 1 && !tg_output_pattern_has_type(&c->pattern))
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: several types need several names; put {type} in the name, or end it "
                       "with a slash to name a folder",
                       c->pattern.path);
    c->inputs = tg_inputs_in(&c->arena);
    const tg_model *model = tg_model_open(&c->arena, &c->inputs.data, c->input, kernels, err);
    tg_request request;
    if (!model || !tg_settings_request(&c->arena, settings, kernels, &c->inputs, &request, err))
        return false;
    if (tg_names_safetensors(c->pattern.path))
        request.runtimes = tg_runtimes_for_safetensors();
    c->outline = tg_prepare_outline(&c->arena, model, &request, err);
    return c->outline && list_read_paths(c, err) && plan_targets(c, &request, err) &&
           tg_check_k_norms(&c->arena, c->outline, kernels, &c->value_notices, err) &&
           gather_notices(c, err);
}

static bool check_warnings(const tg_conversion *c, tg_error *err) {
    const tg_notice *warning = tg_notices_first(&c->notices, TG_WARNING);
    return !c->settings->strict || !warning ||
           tg_fail(err, TG_ERROR_STRICT,
                   "%s: not converted, because --strict allows no warning:\n%s", c->input,
                   warning->message);
}

static bool check_target(tg_conversion *c, size_t index, tg_error *err) {
    const tg_target *target = &c->targets[index];
    if (!tg_destination_check(target->path, &c->read_paths, err))
        return false;
    if (!c->updating) {
        if (c->settings->force || c->settings->dry_run ||
            tg_path_probe(target->path) == TG_PATH_MISSING)
            return true;
        return tg_fail(err, TG_ERROR_EXISTS,
                       "%s: it already exists; pass --force to replace it, or choose another name "
                       "with -o",
                       target->path);
    }
    tg_output_state state;
    if (!tg_output_state_of(target, &c->inputs.data, &state, &c->existing_bytes[index], err))
        return false;
    c->skipped[index] = state == TG_OUTPUT_CURRENT && !c->settings->force;
    return state != TG_OUTPUT_FOREIGN || c->settings->force ||
           tg_fail(err, TG_ERROR_EXISTS,
                   "%s: it already exists and togguf did not write it; move it, or pass --force to "
                   "replace it",
                   target->path);
}

static bool check_targets(tg_conversion *c, tg_error *err) {
    for (size_t i = 0; i < c->target_count; i++)
        if (!check_target(c, i, err))
            return false;
    return check_warnings(c, err);
}

static bool create_files(tg_conversion *c, tg_target *const *targets, size_t count, tg_error *err) {
    tg_reservations reservations = {0};
    for (size_t i = 0; i < count; i++)
        if (!tg_destination_clear(targets[i]->path, err) ||
            !tg_destination_reserve(&c->arena, &reservations, targets[i]->path,
                                    targets[i]->layout.size, 0, err))
            return false;
    for (size_t i = 0; i < count; i++) {
        if (c->pattern.makes_folders && !tg_destination_make_folders(targets[i]->path, err))
            return false;
        targets[i]->file = tg_output_create(&c->arena, targets[i]->path, err);
        if (!targets[i]->file)
            return false;
    }
    return true;
}

static bool verify_target(tg_conversion *c, const tg_target *target, const tg_pool *pool,
                          tg_error *err) {
    tg_verify_job job = {
        .path = target->file->partial_path,
        .shown_path = target->path,
        .plan = target->layout.plan,
        .request = &target->request,
        .max_error = c->settings->max_error,
    };
    tg_arena scratch = {0};
    tg_verify_result result;
    bool ok = tg_verify(&scratch, &job, pool, &result, err);
    const tg_notice *fault = ok ? tg_notices_first(&result.notices, TG_NOTICE_ERROR) : NULL;
    if (fault)
        ok = tg_fail(err, TG_ERROR_VERIFY, "%s: not converted, because verification failed:\n%s",
                     c->input, fault->message);
    ok = ok && tg_notices_merge(&c->arena, &c->value_notices, &result.notices, err);
    tg_arena_free(&scratch);
    return ok;
}

static bool write_outputs(tg_conversion *c, const tg_pool *pool, tg_error *err) {
    tg_target *targets[TG_MAX_TARGETS];
    size_t count = 0;
    for (size_t i = 0; i < c->target_count; i++)
        if (!c->skipped[i])
            targets[count++] = &c->targets[i];

    if (!create_files(c, targets, count, err) ||
        !tg_run(&c->arena, targets, count, c->settings->encoding, pool, &c->value_notices, err))
        return false;
    for (size_t i = 0; c->settings->verify && i < count; i++)
        if (!verify_target(c, targets[i], pool, err))
            return false;
    c->verified = c->settings->verify && count > 0;
    if (!gather_notices(c, err))
        return false;
    // Syncing can take long, so the caller gets one more chance to stop before the renames.
    return check_warnings(c, err) && tg_pool_report(pool, "finishing", 0, 0, err);
}

static bool commit_outputs(tg_conversion *c, tg_error *err) {
    for (size_t i = 0; i < c->target_count; i++) {
        bool replace = c->settings->force || c->existing_bytes[i] > 0;
        if (c->targets[i].file && !tg_output_commit(c->targets[i].file, replace, err))
            return false;
    }
    return true;
}

bool tg_conversion_prepare(tg_conversion *c, const tg_kernels *kernels, tg_error *err) {
    c->planned = plan_conversion(c, kernels, err);
    return c->planned && check_targets(c, err);
}

bool tg_conversion_run(tg_conversion *c, const tg_pool *pool, tg_conversion_reporter *report,
                       tg_buffer *out, tg_error *err) {
    if (out->failed)
        return tg_fail_memory(err);
    size_t size_before = out->size;
    bool ok = tg_conversion_prepare(c, pool->kernels, err) &&
              (c->settings->dry_run || write_outputs(c, pool, err));
    // The report comes before the renames, so that running out of memory for it changes no file.
    if (ok)
        report(out, c);
    ok = ok && (!out->failed || tg_fail_memory(err)) && commit_outputs(c, err);
    if (!ok)
        tg_buffer_truncate(out, size_before);
    return ok;
}

void tg_conversion_free(tg_conversion *c) {
    for (size_t i = 0; i < c->target_count; i++)
        tg_arena_free(&c->targets[i].arena);
    tg_arena_free(&c->arena);
}
