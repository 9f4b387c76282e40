#include "base/json_writer.h"
#include "cli/arguments.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "os/console.h"
#include "os/thread.h"

static void print_json(const char *json) {
    tg_console_write(stdout, json);
    (void)fputs("\n", stdout);
}

// For failures before the library has a report to give.
static int fail(const cli_arguments *arguments, const tg_error *err) {
    cli_print_error(err->message);
    tg_buffer json = {0};
    if (arguments->json) {
        tg_json_open(&json, NULL, '{');
        tg_json_integer(&json, "schema", 1);
        tg_json_error(&json, err->code, err->message);
        tg_json_close(&json, '}');
    }
    if (json.bytes && !json.failed)
        print_json(json.bytes);
    tg_buffer_free(&json);
    return err->code == TG_ERROR_USAGE ? TOGGUF_USAGE : TOGGUF_FAILED;
}

static int print_version(void) {
    const char *kernels = togguf_kernel_set();
    if (!kernels) {
        cli_print_error("TOGGUF_ISA names a kernel set that can't run here; unset it");
        return TOGGUF_USAGE;
    }
    cli_print(stdout, CLI_PLAIN, "togguf %s (%s kernels)\n", togguf_version(), kernels);
    return TOGGUF_OK;
}

static togguf_report *call_library(const cli_arguments *arguments) {
    const char *const *operands = arguments->operands.items;
    switch (arguments->command->bit) {
    case TOGGUF_CONVERT:
        return togguf_convert(operands[0], arguments->options);
    case TOGGUF_BATCH:
        return togguf_batch(operands, arguments->operands.count, arguments->options);
    case TOGGUF_VERIFY:
        return arguments->operands.count > 1 || arguments->markdown
                   ? togguf_verify_files(operands, arguments->operands.count, arguments->options)
                   : togguf_verify(operands[0], arguments->options);
    case TOGGUF_DIFF:
        return togguf_diff(operands[0], operands[1], arguments->options);
    case TOGGUF_EDIT:
        return togguf_edit(operands[0], arguments->options);
    default:
        return togguf_inspect(operands[0], arguments->options);
    }
}

static void print_document(unsigned command, const cJSON *document, const cli_display *display) {
    if (command == TOGGUF_CONVERT)
        cli_print_conversion(document, display);
    else if (command == TOGGUF_BATCH)
        cli_print_batch(document, display);
    else if (command == TOGGUF_VERIFY && cli_member(document, "files"))
        cli_print_verified_files(document, display);
    else if (command == TOGGUF_VERIFY)
        cli_print_verification(document, display);
    else if (command == TOGGUF_DIFF)
        cli_print_diff(document, display);
    else if (command == TOGGUF_EDIT)
        cli_print_edit(document, display);
    else
        cli_print_inspection(document, display);
}

// Returns the exit code.
static int print_report(const cli_arguments *arguments, const togguf_report *report,
                        double seconds) {
    int status = (int)togguf_report_status(report);
    unsigned command = arguments->command->bit;
    if (arguments->json) {
        print_json(togguf_report_json(report));
        if (status != TOGGUF_OK)
            cli_print_error(togguf_report_message(report));
        return status;
    }
    cJSON *document = cJSON_Parse(togguf_report_json(report));
    bool failed = cli_member(document, "error") != NULL;
    // inspect shows what it can of a file that it refuses.
    bool has_results = document && (!failed || cli_member(document, "container"));
    if (has_results) {
        print_document(
            command, document,
            &(cli_display){arguments->quiet, arguments->verbose, arguments->markdown, seconds});
        if (failed)
            cli_print_error(togguf_report_message(report));
    } else if (status != TOGGUF_OK) {
        cli_print_error(togguf_report_message(report));
    } else {
        // Parsing the report ran out of memory. A command that writes files has still succeeded,
        // since the files are in place.
        bool wrote =
            (command & (TOGGUF_CONVERT | TOGGUF_BATCH | TOGGUF_EDIT)) && !arguments->dry_run;
        cli_print_message(wrote ? "warning" : "error", "done, but out of memory for the summary");
        status = wrote ? TOGGUF_OK : TOGGUF_FAILED;
    }
    cJSON_Delete(document);
    return status;
}

static int run_command(const cli_arguments *arguments) {
    unsigned command = arguments->command->bit;
    bool wants_plan = arguments->verbose || (arguments->dry_run && command == TOGGUF_CONVERT);
    bool lists_tensors = arguments->json || (wants_plan && !arguments->quiet);
    if (!lists_tensors && !(command & (TOGGUF_VERIFY | TOGGUF_EDIT | TOGGUF_DIFF)))
        togguf_options_set(arguments->options, "brief", NULL);

    cli_progress progress = cli_progress_start(arguments->quiet, arguments->progress);
    togguf_options_set_progress(arguments->options, cli_progress_update, &progress);
    double start = tg_clock_seconds();
    togguf_report *report = call_library(arguments);
    cli_progress_end(&progress);
    int status = print_report(arguments, report, tg_clock_seconds() - start);
    togguf_report_free(report);
    return status;
}

static int run(tg_arena *arena, int argc, char **argv, cli_arguments *arguments) {
    tg_error err;
    if (argc < 2) {
        cli_print_help(stderr, NULL, false);
        return TOGGUF_USAGE;
    }
    if (!cli_parse(arena, argc, argv, arguments, &err))
        return fail(arguments, &err);
    if (arguments->help) {
        cli_print_help(stdout, arguments->command, !arguments->short_help);
        return TOGGUF_OK;
    }
    return arguments->version ? print_version() : run_command(arguments);
}

int main(int argc, char **argv) {
    tg_console_start(&argc, &argv);
    tg_arena arena = {0};
    cli_arguments arguments = {.options = togguf_options_new()};
    int status = run(&arena, argc, argv, &arguments);
    togguf_options_free(arguments.options);
    tg_arena_free(&arena);

    if (!tg_console_flush()) {
        cli_print_error("can't write to standard output; check where it is redirected");
        status = status == TOGGUF_OK ? TOGGUF_FAILED : status;
    }
    if (status != TOGGUF_OK && tg_console_interrupted())
        tg_console_exit_interrupted();
    return status;
}
