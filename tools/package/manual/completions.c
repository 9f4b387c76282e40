#include "cli/interface.h"
#include "sections.h"

#include <string.h>

typedef enum {
    TAKES_NOTHING,
    TAKES_PATH,
    TAKES_CHOICE,
    TAKES_LIST, // of choices, joined by commas
    TAKES_TEXT
} value_kind;

static value_kind kind_of(const togguf_option_info *option) {
    if (!option->value)
        return TAKES_NOTHING;
    if (option->choices)
        return strchr(option->value, ',') ? TAKES_LIST : TAKES_CHOICE;
    bool is_path = strncmp(option->value, "FILE", 4) == 0 || strcmp(option->value, "PATH") == 0;
    return is_path ? TAKES_PATH : TAKES_TEXT;
}

// Text inside single quotes, with a backslash before each character of `special`.
static void quoted(tg_buffer *out, const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            tg_buffer_text(out, "'\\''");
        else
            tg_buffer_format(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void choices(tg_buffer *out, const char *before, const togguf_option_info *option,
                    const char *after) {
    tg_buffer_text(out, before);
    for (const char *at = option->choices; *at; at++)
        tg_buffer_append(out, *at == '|' ? " " : at, 1);
    tg_buffer_text(out, after);
}

// ---- bash

void bash_values(tg_buffer *out) {
    const togguf_option_info *option;
    for (size_t i = 0; (option = cli_option_at(i)) != NULL; i++) {
        value_kind kind = kind_of(option);
        if (kind == TAKES_NOTHING)
            continue;
        tg_buffer_format(out, "    --%s", option->name);
        if (option->letter)
            tg_buffer_format(out, " | -%c", option->letter);
        if (kind == TAKES_LIST)
            choices(out, ") _togguf_offer_list ", option, " ;;\n");
        else if (kind == TAKES_CHOICE)
            choices(out, ") _togguf_offer ", option, " ;;\n");
        else
            tg_buffer_text(out, kind == TAKES_PATH ? ") ;;\n" : ") _togguf_offer ;;\n");
    }
}

void bash_options(tg_buffer *out) {
    const cli_command *command;
    const togguf_option_info *option;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        tg_buffer_format(out, "    %s) [[ $word != -* ]] || _togguf_offer", command->name);
        for (size_t j = 0; (option = cli_option_at(j)) != NULL; j++)
            if (option->commands & command->bit)
                tg_buffer_format(out, " --%s", option->name);
        tg_buffer_text(out, " ;;\n");
    }
    tg_buffer_text(out, "    *) _togguf_offer");
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++)
        tg_buffer_format(out, " %s", command->name);
    tg_buffer_text(out, " --help --version ;;\n");
}

// ---- zsh

void zsh_commands(tg_buffer *out) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        tg_buffer_format(out, "  '%s:", command->name);
        quoted(out, command->summary, "\\");
        tg_buffer_text(out, "'\n");
    }
}

static void zsh_option(tg_buffer *out, const togguf_option_info *option) {
    value_kind kind = kind_of(option);
    if (kind == TAKES_NOTHING && option->letter)
        tg_buffer_format(out, "    {-%c,--%s}'[", option->letter, option->name);
    else if (kind == TAKES_NOTHING)
        tg_buffer_format(out, "    --%s'[", option->name);
    else if (option->letter)
        tg_buffer_format(out, "    '*'{-%c+,--%s=}'[", option->letter, option->name);
    else
        tg_buffer_format(out, "    '*--%s=[", option->name);
    quoted(out, option->help, "\\[]");
    tg_buffer_text(out, "]");
    if (kind != TAKES_NOTHING) {
        tg_buffer_text(out, ":");
        quoted(out, option->value, "\\:");
    }
    if (kind == TAKES_LIST)
        choices(out, ":_sequence compadd - ", option, "");
    else if (kind == TAKES_CHOICE)
        choices(out, ":(", option, ")");
    else if (kind != TAKES_NOTHING)
        tg_buffer_text(out, kind == TAKES_PATH ? ":_files" : ": ");
    tg_buffer_text(out, "'\n");
}

void zsh_options(tg_buffer *out) {
    const cli_command *command;
    const togguf_option_info *option;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        tg_buffer_format(out, "  %s) specs=(\n", command->name);
        for (size_t j = 0; (option = cli_option_at(j)) != NULL; j++)
            if (option->commands & command->bit)
                zsh_option(out, option);
        tg_buffer_text(out, "  ) ;;\n");
    }
}

// ---- fish

static void fish_description(tg_buffer *out, const char *text) {
    tg_buffer_text(out, " -d '");
    quoted(out, text, "\\");
    tg_buffer_text(out, "'\n");
}

void fish_commands(tg_buffer *out) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        tg_buffer_format(out, "complete -c togguf -n __fish_use_subcommand -f -a %s",
                         command->name);
        fish_description(out, command->summary);
    }
}

void fish_options(tg_buffer *out) {
    const cli_command *command;
    const togguf_option_info *option;
    for (size_t i = 0; (option = cli_option_at(i)) != NULL; i++) {
        tg_buffer_text(out, "complete -c togguf");
        if (option->commands != CLI_ALL_COMMANDS) {
            tg_buffer_text(out, " -n '__fish_seen_subcommand_from");
            for (size_t j = 0; (command = cli_command_at(j)) != NULL; j++)
                if (option->commands & command->bit)
                    tg_buffer_format(out, " %s", command->name);
            tg_buffer_text(out, "'");
        }
        tg_buffer_format(out, " -l %s", option->name);
        if (option->letter)
            tg_buffer_format(out, " -s %c", option->letter);
        value_kind kind = kind_of(option);
        if (kind == TAKES_LIST)
            choices(out, " -x -a '(__togguf_list ", option, ")'");
        else if (kind == TAKES_CHOICE)
            choices(out, " -x -a '", option, "'");
        else if (kind != TAKES_NOTHING)
            tg_buffer_text(out, kind == TAKES_PATH ? " -r" : " -x");
        fish_description(out, option->help);
    }
}
