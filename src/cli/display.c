#include "cli/display.h"

#include "base/bytes.h"
#include "base/text.h"
#include "os/console.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static bool has_colour(FILE *stream) {
    const char *no_color = getenv("NO_COLOR");
    return !(no_color && *no_color) && tg_console_columns(stream) > 0;
}

// GitHub Actions takes a line that starts with "::", after any kind of blank, as a command.
static void break_workflow_command(char *text) {
    for (; *text && !isalnum((unsigned char)*text); text++)
        if (text[0] == ':' && text[1] == ':')
            *text = '?';
}

// Replaces each character that is not printable among the first `size` bytes, and ends the text
// there.
static void make_printable(char *text, size_t size) {
    char *out = text;
    for (size_t at = 0; at < size;) {
        tg_character next = tg_character_at(text + at, size - at);
        if (next.printable)
            memmove(out, text + at, next.length);
        else
            *out = '?';
        out += next.printable ? next.length : 1;
        at += next.length;
    }
    *out = '\0';
    break_workflow_command(text);
}

static void write_newlines(FILE *stream, size_t count) {
    while (count-- > 0)
        tg_console_write(stream, "\n");
}

void cli_print(FILE *stream, cli_style style, const char *format, ...) {
    static const char *const codes[] = {
        [CLI_BOLD] = "1",   [CLI_DIM] = "2",       [CLI_RED] = "1;31",
        [CLI_GREEN] = "32", [CLI_YELLOW] = "1;33", [CLI_CYAN] = "36",
    };
    size_t before = strspn(format, "\n"), after = 0;
    for (size_t end = strlen(format); end > before && format[end - 1] == '\n'; end--)
        after++;
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    make_printable(text + before, (size_t)tg_min((size_t)length - after, sizeof text - 1) - before);
    // A failed write shows in ferror, which the program checks once at its end.
    bool coloured = style != CLI_PLAIN && has_colour(stream);
    if (coloured)
        (void)fprintf(stream, "\033[%sm", codes[style]);
    tg_console_write(stream, text);
    if (coloured)
        (void)fputs("\033[0m", stream);
    write_newlines(stream, after);
}

size_t cli_text_width(const char *text) {
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xC0) != 0x80;
    return width;
}

// How many of the `size` bytes go on one line: the words that fit, or one word that is longer.
static size_t fit_words(const char *text, size_t size, size_t room) {
    if (size <= room)
        return size;
    size_t length = room;
    while (length > 0 && text[length] != ' ')
        length--;
    if (length > 0)
        return length;
    const char *space = memchr(text + room, ' ', size - room);
    return space ? (size_t)(space - text) : size;
}

static void print_lines(FILE *stream, size_t indent, size_t columns, const char *text,
                        size_t size) {
    enum {
        MIN_ROOM = 24
    };
    size_t room = columns > indent + MIN_ROOM ? columns - indent - 1 : MIN_ROOM;
    for (size_t length; (length = fit_words(text, size, room)) < size; size -= length + 1) {
        cli_print(stream, CLI_PLAIN, "%.*s\n", (int)length, text);
        cli_print(stream, CLI_PLAIN, "%*s", (int)indent, "");
        text += length + 1;
    }
    cli_print(stream, CLI_PLAIN, "%.*s\n", (int)size, text);
}

void cli_print_wrapped(FILE *stream, size_t indent, const char *text) {
    enum {
        MAX_COLUMNS = 100
    };
    size_t columns = tg_console_columns(stream);
    print_lines(stream, indent, columns == 0 || columns > MAX_COLUMNS ? MAX_COLUMNS : columns, text,
                strlen(text));
}

// In a log a message is not wrapped, so that it can be searched for.
static void print_message(const char *level, const char *message, const char *line_breaks) {
    cli_style style = strcmp(level, "note") == 0      ? CLI_CYAN
                      : strcmp(level, "warning") == 0 ? CLI_YELLOW
                                                      : CLI_RED;
    size_t columns = tg_console_columns(stderr), indent = strlen(level) + strlen(": ");
    (void)fflush(stdout);
    cli_print(stderr, style, "%s:", level);
    for (size_t margin = 1;; margin = indent) {
        size_t size = strcspn(message, line_breaks);
        cli_print(stderr, CLI_PLAIN, "%*s", (int)margin, "");
        print_lines(stderr, indent, columns > 0 ? columns : UINT16_MAX, message, size);
        if (!message[size])
            return;
        message += size + 1;
    }
}

void cli_print_message(const char *level, const char *message) {
    print_message(level, message, "");
}

void cli_print_error(const char *message) {
    print_message("error", message, "\n");
}

void cli_print_notices(const cJSON *document, const cli_display *display) {
    const cJSON *notices = cli_member(document, "notices"), *notice;
    cJSON_ArrayForEach(notice, notices) {
        const char *level = cli_text(notice, "level");
        if (!display->quiet || strcmp(level, "note") != 0)
            cli_print_message(level, cli_text(notice, "message"));
    }
}

const cJSON *cli_member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *cli_text(const cJSON *object, const char *key) {
    const cJSON *member = cli_member(object, key);
    return member && cJSON_IsString(member) ? member->valuestring : "";
}

double cli_number(const cJSON *object, const char *key) {
    const cJSON *member = cli_member(object, key);
    return member && cJSON_IsNumber(member) ? member->valuedouble : 0;
}

void cli_cell(cli_row *row, const char *text) {
    row->cells[row->count++] = text;
}

void cli_cell_format(cli_row *row, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(row->formatted[row->count], sizeof row->formatted[0], format, arguments);
    va_end(arguments);
    cli_cell(row, row->formatted[row->count]);
}

void cli_cell_size(cli_row *row, const cJSON *object, const char *key) {
    cli_cell_format(row, "%s", tg_format_size((uint64_t)cli_number(object, key)).text);
}

void cli_cell_shape(cli_row *row, const cJSON *object, const char *key) {
    char text[sizeof row->formatted[0]] = "scalar";
    size_t length = 0;
    const cJSON *shape = cli_member(object, key), *extent;
    cJSON_ArrayForEach(extent, shape) {
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%.0f",
                                   length > 0 ? "x" : "", extent->valuedouble);
    }
    cli_cell_format(row, "%s", text);
}

static void print_row(const cli_row *row, const char *const *headings, const size_t *widths) {
    for (size_t i = 0; i < row->count && headings[i]; i++) {
        int padding = (int)(widths[i] - cli_text_width(row->cells[i]));
        bool right = headings[i][0] == '>';
        cli_print(stdout, CLI_PLAIN, "  %*s", right ? padding : 0, "");
        cli_print(stdout, row->styles[i], "%s", row->cells[i]);
        cli_print(stdout, CLI_PLAIN, "%*s", right || i + 1 == row->count ? 0 : padding, "");
    }
    if (row->count > 0)
        cli_print(stdout, CLI_PLAIN, "\n");
}

void cli_print_table(const char *const *headings, const cJSON *items,
                     void (*fill)(cli_row *row, const cJSON *item)) {
    size_t widths[CLI_MAX_COLUMNS] = {0};
    cli_row top = {0};
    for (size_t i = 0; headings[i]; i++) {
        cli_cell(&top, headings[i] + (headings[i][0] == '>'));
        top.styles[i] = CLI_DIM;
        widths[i] = cli_text_width(top.cells[i]);
    }
    const cJSON *item;
    cJSON_ArrayForEach(item, items) {
        cli_row row = {0};
        fill(&row, item);
        for (size_t i = 0; i < row.count; i++)
            if (cli_text_width(row.cells[i]) > widths[i])
                widths[i] = cli_text_width(row.cells[i]);
    }
    print_row(&top, headings, widths);
    cJSON_ArrayForEach(item, items) {
        cli_row row = {0};
        fill(&row, item);
        print_row(&row, headings, widths);
    }
}
