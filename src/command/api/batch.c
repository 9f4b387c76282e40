#include "command/api/command.h"
#include "command/api/conversion_json.h"
#include "command/job/execute.h"
#include "command/job/schedule.h"
#include "os/path.h"

#include <stdio.h>

static bool list_jobs(tg_command *command, const char *const *inputs, size_t count,
                      tg_job_list *jobs) {
    const tg_settings *settings = &command->settings;
    tg_error *err = &command->error;
    if (count == 0 && !settings->jobs)
        return tg_fail(err, TG_ERROR_USAGE,
                       "batch needs inputs, or --jobs FILE; see togguf batch --help");
    if (count > 0 && !settings->output)
        return tg_fail(err, TG_ERROR_USAGE, "batch needs a folder for its outputs; add -o DIR");
    return tg_job_list_add(&command->arena, jobs, inputs, count, settings, err) &&
           (!settings->jobs ||
            tg_job_file_read(&command->arena, jobs, settings->jobs, &command->options->list, err));
}

static void put_failure(tg_buffer *out, const char *input, tg_error_code code, const char *message,
                        const tg_notices *notices) {
    tg_json_document(out);
    tg_json_string(out, "status", "failed");
    tg_json_string(out, "input", input);
    tg_json_error(out, code, message);
    if (code == TG_ERROR_REFUSED)
        tg_json_notices(out, notices);
    tg_json_close(out, '}');
}

static void put_success(tg_buffer *out, const tg_conversion *conversion) {
    bool skipped = true;
    for (size_t i = 0; i < conversion->output_count; i++)
        skipped &= tg_is_skipped(&conversion->outputs[i]);
    tg_json_document(out);
    tg_json_string(out, "status", skipped ? "skipped" : "converted");
    tg_json_conversion(out, conversion);
    tg_json_close(out, '}');
}

// Adds the job's document to the list, and returns how the job ended.
static tg_error_code run_job(tg_command *command, tg_batch *shared,
                             const tg_scheduled_job *scheduled) {
    const tg_job *job = &scheduled->job;
    if (scheduled->refusal != TG_OK) {
        put_failure(&command->json, job->input, scheduled->refusal, scheduled->refusal_message,
                    &scheduled->notices);
        return scheduled->refusal;
    }
    tg_error *err = &command->error;
    tg_pool pool = command->pool;
    pool.threads = job->settings->threads;
    tg_conversion conversion = {.input = job->input, .settings = job->settings, .batch = shared};
    bool ok = tg_conversion_execute(&conversion, &pool, put_success, &command->json, err);
    if (!ok)
        put_failure(&command->json, job->input, err->code, err->message, &conversion.notices);
    tg_conversion_free(&conversion);
    return ok ? TG_OK : err->code;
}

static bool run_jobs(tg_command *command, tg_schedule *schedule) {
    size_t total = 0, started = 0, failed = 0;
    for (size_t i = 0; i < schedule->count; i++)
        total += schedule->jobs[i].in_shard;
    tg_error_code worst = TG_OK;
    for (size_t i = 0; i < schedule->count; i++) {
        const tg_scheduled_job *job = &schedule->jobs[i];
        if (!job->in_shard)
            continue;
        (void)snprintf(command->subject, sizeof command->subject, " %zu/%zu %s", ++started, total,
                       tg_path_name(job->job.input));
        tg_error_code code = run_job(command, &schedule->batch, job);
        if (code == TG_ERROR_INTERRUPTED)
            return false;
        failed += code != TG_OK;
        worst = tg_error_combine(worst, code);
    }
    return failed == 0 || tg_fail(&command->error, worst, "%zu of %zu jobs failed", failed, total);
}

static bool batch(tg_command *command, const char *const *inputs, size_t count) {
    tg_job_list jobs = {0};
    tg_schedule schedule;
    if (!list_jobs(command, inputs, count, &jobs) ||
        !tg_schedule_make(&command->arena, &jobs, &command->settings, &command->pool, &schedule,
                          &command->error))
        return false;
    tg_json_document(&command->json);
    tg_json_bool(&command->json, "dry_run", command->settings.dry_run);
    tg_json_notices(&command->json, &jobs.notices);
    tg_json_open(&command->json, "jobs", '[');
    bool ok = run_jobs(command, &schedule);
    tg_json_close(&command->json, ']');
    tg_json_close(&command->json, '}');
    return ok;
}

togguf_report *togguf_batch(const char *const *inputs, size_t count,
                            const togguf_options *options) {
    tg_command command;
    bool ok = tg_command_begin(&command, options, TOGGUF_BATCH) &&
              tg_command_name_inputs(&command, &inputs, count) && batch(&command, inputs, count);
    return tg_command_end(&command, ok);
}
