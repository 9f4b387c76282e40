#include "command/api/command.h"
#include "command/api/conversion_json.h"
#include "command/job/execute.h"

static void put_document(tg_buffer *out, const tg_conversion *conversion) {
    tg_json_document(out);
    tg_json_bool(out, "dry_run", conversion->settings->dry_run);
    tg_json_conversion(out, conversion);
    tg_json_close(out, '}');
}

static bool convert(tg_command *command, const char *input) {
    tg_conversion conversion = {.input = input, .settings = &command->settings};
    bool ok = tg_conversion_execute(&conversion, &command->pool, put_document, &command->json,
                                    &command->error);
    if (!ok && command->error.code == TG_ERROR_REFUSED) {
        tg_json_document(&command->json);
        tg_json_error(&command->json, command->error.code, command->error.message);
        tg_json_notices(&command->json, &conversion.notices);
        tg_json_close(&command->json, '}');
    }
    tg_conversion_free(&conversion);
    return ok;
}

togguf_report *togguf_convert(const char *input, const togguf_options *options) {
    tg_command command;
    bool ok = tg_command_begin(&command, options, TOGGUF_CONVERT) &&
              tg_command_name_input(&command, &input) && convert(&command, input);
    return tg_command_end(&command, ok);
}
