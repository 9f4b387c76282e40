#include "verify/verify.h"

#include "api/command.h"
#include "scheme/open.h"

static void write_errors(tg_buffer *out, const tg_verify_result *result) {
    tg_json_open(out, "tensors", '[');
    for (size_t i = 0; i < result->errors.count; i++) {
        const tg_tensor_error *error = &result->errors.items[i];
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "name", error->name);
        tg_json_string(out, "type", tg_type_name(error->type));
        tg_json_bool(out, "ok", error->ok);
        tg_json_real(out, "relative_rmse", error->relative_rmse);
        tg_json_real(out, "max_abs_error", error->max_abs_error);
        tg_json_real(out, "cosine", error->cosine);
        tg_json_close(out, '}');
    }
    tg_json_close(out, ']');
}

static void write_result(tg_command *command, const char *path, const tg_verify_result *result,
                         bool ok) {
    tg_buffer *out = &command->json;
    const char *source = command->settings.source;
    tg_json_document(out);
    tg_json_string(out, "input", path);
    if (source)
        tg_json_string(out, "source", source);
    tg_json_bool(out, "ok", ok);
    tg_json_string(out, "family", result->family);
    tg_json_integer(out, "tensor_count", result->tensor_count);
    tg_json_notices(out, &result->notices);
    if (source)
        write_errors(out, result);
    tg_json_close(out, '}');
}

static bool passes(const tg_verify_result *result, const char *path, bool strict, tg_error *err) {
    const tg_notice *fault = tg_notices_first(&result->notices, TG_NOTICE_ERROR);
    if (fault)
        return tg_fail(err, TG_ERROR_VERIFY, "%s", fault->message);
    const tg_notice *warning = tg_notices_first(&result->notices, TG_WARNING);
    return !strict || !warning ||
           tg_fail(err, TG_ERROR_STRICT, "%s: it fails because --strict allows no warning:\n%s",
                   path, warning->message);
}

static bool verify(tg_command *command, const char *path) {
    const tg_settings *settings = &command->settings;
    tg_arena *arena = &command->arena;
    tg_error *err = &command->error;
    if (settings->max_error >= 0 && !settings->source)
        return tg_fail(err, TG_ERROR_USAGE,
                       "--max-error limits the difference from a source; name one with --source");
    tg_inputs inputs = tg_inputs_in(arena);
    tg_request request;
    if (!tg_settings_request(arena, settings, command->pool.kernels, &inputs, &request, err))
        return false;
    tg_verify_job job = {
        .path = path, .log = &inputs.data, .request = &request, .max_error = settings->max_error};
    if (settings->source) {
        job.source =
            tg_model_open(arena, &inputs.data, settings->source, command->pool.kernels, err);
        if (!job.source)
            return false;
    }
    tg_verify_result result;
    if (!tg_verify(arena, &job, &command->pool, &result, err) ||
        !tg_source_check_unchanged(&inputs.data, err))
        return false;
    bool ok = passes(&result, path, settings->strict, err);
    write_result(command, path, &result, ok);
    return ok;
}

togguf_report *togguf_verify(const char *path, const togguf_options *options) {
    tg_command command;
    bool ok = tg_command_begin(&command, options, TOGGUF_VERIFY) && verify(&command, path);
    return tg_command_end(&command, ok);
}
