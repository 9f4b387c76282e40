// The command line as plain data, for the parser, --help, the man page and the completions. The
// options that the library reads are in its own table, togguf_option_at.
#ifndef TG_CLI_INTERFACE_H
#define TG_CLI_INTERFACE_H

#include "togguf.h"

#include <stdbool.h>

#define CLI_SUMMARY "convert model checkpoints to GGUF files that load first time"
#define CLI_ALL_COMMANDS                                                                           \
    (TOGGUF_CONVERT | TOGGUF_BATCH | TOGGUF_INSPECT | TOGGUF_VERIFY | TOGGUF_EDIT | TOGGUF_DIFF)

typedef struct {
    const char *name;
    unsigned bit;         // such as TOGGUF_CONVERT
    const char *usage[2]; // what follows the command's name; the second form may be NULL
    const char *summary;
} cli_command;

typedef struct {
    unsigned commands; // those in whose help it appears
    bool prominent;    // it also appears in the general help
    const char *line, *purpose;
} cli_example;

typedef struct {
    const char *title;
    const char *options[9]; // their names, up to a NULL
} cli_option_group;

typedef struct {
    int code;
    const char *meaning;
} cli_exit_code;

// Each returns NULL after the last.
const cli_command *cli_command_at(size_t index);
const cli_example *cli_example_at(size_t index);
const cli_option_group *cli_option_group_at(size_t index);
const cli_exit_code *cli_exit_code_at(size_t index);
// The library's options, then those that only affect the program's printing.
const togguf_option_info *cli_option_at(size_t index);

#endif
