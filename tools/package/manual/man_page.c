#include "base/notice.h"
#include "cli/interface.h"
#include "sections.h"

// Escapes text for roff. Printed unchanged, options can be searched for and commands pasted.
static void literal(tg_buffer *out, const char *before, const char *text, const char *after) {
    tg_buffer_text(out, before);
    if (*text == '.')
        tg_buffer_text(out, "\\&");
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                                             : NULL;
        if (escape)
            tg_buffer_text(out, escape);
        else
            tg_buffer_append(out, text, 1);
    }
    tg_buffer_text(out, after);
}

void man_heading(tg_buffer *out) {
    // No date, so that every build of a version gives the same page.
    tg_buffer_format(out, ".TH TOGGUF 1 \"\" \"togguf %s\" \"User Commands\"\n", togguf_version());
    literal(out, ".SH NAME\ntogguf \\- ", CLI_SUMMARY, "\n");
}

void man_synopsis(tg_buffer *out) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        for (size_t form = 0; form < TG_COUNT(command->usage) && command->usage[form]; form++) {
            literal(out, "\\fBtogguf ", command->name, "\\fR");
            literal(out, " ", command->usage[form], "\n");
        }
    }
}

void man_commands(tg_buffer *out) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        literal(out, ".TP\n.B ", command->name, "\n");
        literal(out, "", command->summary, ".\n");
    }
}

void man_examples(tg_buffer *out) {
    const cli_example *example;
    for (size_t i = 0; (example = cli_example_at(i)) != NULL; i++) {
        literal(out, ".TP\n\\fB", example->line, "\\fR\n");
        literal(out, "", example->purpose, "\n");
    }
}

static void describe_option(tg_buffer *out, const togguf_option_info *option) {
    tg_buffer_text(out, ".TP\n");
    if (option->letter)
        tg_buffer_format(out, "\\fB\\-%c\\fR, ", option->letter);
    literal(out, "\\fB\\-\\-", option->name, "\\fR");
    if (option->value)
        literal(out, " \\fI", option->value, "\\fR");
    literal(out, "\n", option->help, ".\n");
    if (!option->choices)
        return;
    tg_buffer_text(out, "One of: ");
    for (const char *at = option->choices; *at; at++)
        literal(out, "", *at == '|' ? ", " : (char[]){*at, '\0'}, "");
    tg_buffer_text(out, ".\n");
}

static void name_commands(tg_buffer *out, unsigned commands) {
    const char *separator = ".SS For ";
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)) != NULL; i++) {
        if (!(commands & command->bit))
            continue;
        commands &= ~command->bit;
        literal(out, separator, command->name, commands ? "" : "\n");
        bool one_left = (commands & (commands - 1)) == 0;
        separator = one_left ? " and " : ", ";
    }
}

static bool opens_group(size_t index) {
    for (size_t i = 0; i < index; i++)
        if (cli_option_at(i)->commands == cli_option_at(index)->commands)
            return false;
    return true;
}

// Grouped by the commands that take them.
void man_options(tg_buffer *out) {
    const togguf_option_info *first, *option;
    for (size_t i = 0; (first = cli_option_at(i)) != NULL; i++) {
        if (!opens_group(i))
            continue;
        name_commands(out, first->commands);
        for (size_t j = i; (option = cli_option_at(j)) != NULL; j++)
            if (option->commands == first->commands)
                describe_option(out, option);
    }
}

void man_notices(tg_buffer *out) {
    static const char *const titles[] = {
        [TG_NOTE] = "Notes", [TG_WARNING] = "Warnings", [TG_REFUSAL] = "Refusals"};
    for (int level = TG_REFUSAL; level >= TG_NOTE; level--) {
        tg_buffer_format(out, ".SS %s\n", titles[level]);
        for (int kind = 0; kind < TG_NOTICE_KIND_COUNT; kind++) {
            const tg_notice_facts *facts = tg_notice_of((tg_notice_kind)kind);
            if ((int)facts->level != level)
                continue;
            literal(out, ".TP\n.B ", facts->code, "\n");
            literal(out, "", facts->meaning, "\n");
        }
    }
}

void man_exit_codes(tg_buffer *out) {
    const cli_exit_code *exit_code;
    for (size_t i = 0; (exit_code = cli_exit_code_at(i)) != NULL; i++) {
        tg_buffer_format(out, ".TP\n.B %d\n", exit_code->code);
        literal(out, "", exit_code->meaning, "\n");
    }
}
