// Printing text, messages and tables. Characters that are not printable are replaced, so that a
// name from a file can't control the terminal, start a line or give a CI runner a command. Nothing
// here allocates.
#ifndef TG_CLI_DISPLAY_H
#define TG_CLI_DISPLAY_H

#include "base/error.h"

#include <cjson/cJSON.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    bool quiet, verbose, markdown;
    double seconds; // how long the command took
} cli_display;

typedef enum {
    CLI_PLAIN,
    CLI_BOLD,
    CLI_DIM,
    CLI_RED,
    CLI_GREEN,
    CLI_YELLOW,
    CLI_CYAN
} cli_style;

// The style shows on a terminal only, and never with NO_COLOR. Only the newlines at the start and
// the end of `format` break the line.
void cli_print(FILE *stream, cli_style style, const char *format, ...) TG_PRINTF(3, 4);

// The columns that UTF-8 text takes, counting each character as one.
size_t cli_text_width(const char *text);

// Prints words from column `indent`, where the cursor is, wrapping to the terminal, and a newline.
void cli_print_wrapped(FILE *stream, size_t indent, const char *text);

// "LEVEL: message" on stderr, for "note", "warning" or "error". A terminal gets it wrapped between
// words.
void cli_print_message(const char *level, const char *message);
// The same for the message of a tg_error, which may have several lines.
void cli_print_error(const char *message);
// The document's "notices". Notes are left out when quiet.
void cli_print_notices(const cJSON *document, const cli_display *display);

// Members of a report's document. One that is missing reads as NULL, "" or 0.
const cJSON *cli_member(const cJSON *object, const char *key);
const char *cli_text(const cJSON *object, const char *key);
double cli_number(const cJSON *object, const char *key);

enum {
    CLI_MAX_COLUMNS = 8
};

typedef struct {
    const char *cells[CLI_MAX_COLUMNS];
    char formatted[CLI_MAX_COLUMNS][200];
    cli_style styles[CLI_MAX_COLUMNS];
    size_t count;
} cli_row;

// Each adds a cell. cli_cell does not copy its text.
void cli_cell(cli_row *row, const char *text);
void cli_cell_format(cli_row *row, const char *format, ...) TG_PRINTF(2, 3);
void cli_cell_size(cli_row *row, const cJSON *object, const char *key);
void cli_cell_shape(cli_row *row, const cJSON *object, const char *key);

// A table on stdout, with a row for each element of `items` to which `fill` adds any cells.
// `headings` ends with NULL, and a column whose heading starts with '>' is aligned to the right.
void cli_print_table(const char *const *headings, const cJSON *items,
                     void (*fill)(cli_row *row, const cJSON *item));

#endif
