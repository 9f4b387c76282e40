// Splits the command line into a command, its operands and its options.
#ifndef TG_CLI_ARGUMENTS_H
#define TG_CLI_ARGUMENTS_H

#include "base/arena.h"
#include "cli/interface.h"

typedef struct {
    const cli_command *command; // NULL with a bare --help or --version
    tg_strings operands;        // for every command but batch and verify, exactly one
    togguf_options *options;    // the caller's, which parsing fills
    bool json, markdown, progress, quiet, verbose, help, short_help, version;
    bool dry_run, has_output, has_donor, has_rotation;
} cli_arguments;

// Set `options` and zero the rest first. `json` is set correctly even if parsing fails.
bool cli_parse(tg_arena *arena, int argc, char **argv, cli_arguments *arguments, tg_error *err);

#endif
