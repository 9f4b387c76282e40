// fill_template TEMPLATE OUTPUT: copies a template, replacing each line "@NAME@" by that section.
#include "base/text.h"
#include "os/output.h"
#include "read/source/source.h"
#include "sections.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *marker;
    void (*append)(tg_buffer *out);
} sections[] = {
    {"@MAN_HEADING@\n", man_heading},   {"@MAN_SYNOPSIS@\n", man_synopsis},
    {"@MAN_COMMANDS@\n", man_commands}, {"@MAN_EXAMPLES@\n", man_examples},
    {"@MAN_OPTIONS@\n", man_options},   {"@MAN_EXIT_CODES@\n", man_exit_codes},
    {"@MAN_NOTICES@\n", man_notices},   {"@BASH_VALUES@\n", bash_values},
    {"@BASH_OPTIONS@\n", bash_options}, {"@ZSH_COMMANDS@\n", zsh_commands},
    {"@ZSH_OPTIONS@\n", zsh_options},   {"@FISH_COMMANDS@\n", fish_commands},
    {"@FISH_OPTIONS@\n", fish_options},
};

static bool append_section(tg_buffer *out, const char *line) {
    for (size_t i = 0; i < TG_COUNT(sections); i++) {
        if (tg_starts_with(line, sections[i].marker)) {
            sections[i].append(out);
            return true;
        }
    }
    return false;
}

static bool fill(tg_arena *arena, const char *path, tg_buffer *out, tg_error *err) {
    size_t length;
    const char *line = tg_source_load(arena, NULL, path, 1 << 20, &length, err);
    if (!line)
        return false;
    for (; *line; line += length) {
        length = strcspn(line, "\n");
        length += line[length] == '\n';
        if (line[0] != '@')
            tg_buffer_append(out, line, length);
        else if (!append_section(out, line))
            return tg_fail(err, TG_ERROR_MALFORMED, "%s: there is no section %.*s", path,
                           (int)length, line);
    }
    return !out->failed || tg_fail_memory(err);
}

static bool save(tg_arena *arena, const char *path, const tg_buffer *text, tg_error *err) {
    tg_output *output = tg_output_create(arena, path, err);
    return output && tg_output_write(output, 0, text->bytes, text->size, err) &&
           tg_output_sync(output, text->size, err) && tg_output_commit(output, true, err);
}

int main(int argc, char **argv) {
    tg_arena arena = {0};
    tg_buffer text = {0};
    tg_error err = {TG_ERROR_USAGE, "usage: fill_template TEMPLATE OUTPUT"};
    bool ok = argc == 3 && fill(&arena, argv[1], &text, &err) && save(&arena, argv[2], &text, &err);
    if (!ok)
        (void)fprintf(stderr, "%s\n", err.message);
    tg_buffer_free(&text);
    tg_arena_free(&arena);
    return !ok;
}
