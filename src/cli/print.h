// What each command shows a person, from the document that --json would print. Results go to
// stdout, and notices to stderr.
#ifndef TG_CLI_PRINT_H
#define TG_CLI_PRINT_H

#include "cli/display.h"
#include "cli/interface.h"

void cli_print_conversion(const cJSON *document, const cli_display *display);
void cli_print_batch(const cJSON *document, const cli_display *display);
void cli_print_edit(const cJSON *document, const cli_display *display);
void cli_print_inspection(const cJSON *document, const cli_display *display);
void cli_print_verification(const cJSON *document, const cli_display *display);
// The document of togguf_verify_files.
void cli_print_verified_files(const cJSON *document, const cli_display *display);

// The plan of each output of a conversion's document, a line for each tensor.
void cli_print_tensor_plans(const cJSON *document);

// Under --component each: the folder and the loader node for each output of such a document.
void cli_print_places(const cJSON *document);

// The notices of one file's verification, and the cause of a failure that they do not give.
void cli_print_findings(const cJSON *document, const cli_display *display);

// `command` is NULL for the general help.
void cli_print_help(FILE *stream, const cli_command *command);

#endif
