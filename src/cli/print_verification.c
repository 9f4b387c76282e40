#include "cli/print.h"
#include "os/console.h"

#include <math.h>
#include <string.h>

enum {
    WORST_SHOWN = 10,
    // The bars have a logarithmic scale that ends at an error of 100%.
    BAR_DECADES = 4,
    MARKS_PER_DECADE = 3,
    LONGEST_BAR = BAR_DECADES * MARKS_PER_DECADE,
    FIGURES_WIDTH = 42 + LONGEST_BAR, // of a row without its name
    SHORTEST_NAME = 20,
};

static void put_bar(cli_row *row, double error, bool ok) {
    static const char bar[LONGEST_BAR + 1] = "############";
    double marks = (log10(error) + BAR_DECADES) * MARKS_PER_DECADE;
    row->styles[row->count] = ok ? CLI_CYAN : CLI_RED;
    cli_cell_format(row, "%.*s%s", (int)fmin(fmax(round(marks), 1), LONGEST_BAR), bar,
                    ok ? "" : " failed");
}

// A figure is null where it is not finite.
static void put_figure(cli_row *row, const cJSON *tensor, const char *key, bool fixed) {
    if (cJSON_IsNumber(cli_member(tensor, key)))
        cli_cell_format(row, fixed ? "%.6f" : "%.2e", cli_number(tensor, key));
    else
        cli_cell(row, "-");
}

// On a narrow terminal a name is shortened from its start, the least informative part, so that the
// bars stay aligned.
static void put_name(cli_row *row, const char *name) {
    size_t columns = tg_console_columns(stdout), length = strlen(name);
    size_t room = columns > FIGURES_WIDTH + SHORTEST_NAME ? columns - FIGURES_WIDTH : SHORTEST_NAME;
    const char *rest = columns > 0 && length > room ? strchr(name + length - room + 2, '.') : NULL;
    if (rest)
        cli_cell_format(row, "..%s", rest);
    else
        cli_cell(row, name);
}

static void fill_tensor(cli_row *row, const cJSON *tensor) {
    bool ok = cJSON_IsTrue(cli_member(tensor, "ok"));
    bool finite = cJSON_IsNumber(cli_member(tensor, "relative_rmse"));
    double error = finite ? cli_number(tensor, "relative_rmse") : 1;
    put_name(row, cli_text(tensor, "name"));
    cli_cell(row, cli_text(tensor, "type"));
    put_figure(row, tensor, "max_abs_error", false);
    put_figure(row, tensor, "cosine", true);
    put_figure(row, tensor, "relative_rmse", true);
    if (error > 0 || !ok)
        put_bar(row, error, ok);
}

// The document lists the tensors worst first.
static void print_tensors(const cJSON *tensors, bool all) {
    static const char *const headings[] = {"tensor",     "type", ">max error", ">cosine",
                                           ">rel. RMSE", "",     NULL};
    cJSON worst[WORST_SHOWN];
    size_t count = 0;
    for (const cJSON *tensor = tensors->child; tensor && count < WORST_SHOWN; count++) {
        worst[count] = *tensor;
        tensor = tensor->next;
        worst[count].next = tensor && count + 1 < WORST_SHOWN ? &worst[count + 1] : NULL;
    }
    cli_print_table(headings, all ? tensors : &(cJSON){.child = worst}, fill_tensor);
    int hidden = cJSON_GetArraySize(tensors) - WORST_SHOWN;
    if (!all && hidden > 0)
        cli_print(stdout, CLI_DIM, "  and %d more, which -v lists\n", hidden);
    cli_print(stdout, CLI_PLAIN, "\n");
}

// Lists the codes of the notices of that level, as --allow takes them.
static void list_codes(const cJSON *document, const char *level, char *codes, size_t size) {
    const cJSON *notices = cli_member(document, "notices"), *notice;
    *codes = '\0';
    cJSON_ArrayForEach(notice, notices) {
        const char *code = cli_text(notice, "code");
        size_t used = strlen(codes);
        if (strcmp(cli_text(notice, "level"), level) == 0 && !strstr(codes, code))
            (void)snprintf(codes + used, size - used, "%s%s", used ? "," : "", code);
    }
}

static void print_outcome(const cJSON *document, bool ok) {
    const cJSON *tensors = cli_member(document, "tensors");
    cli_print(stdout, CLI_BOLD, "%s", cli_text(document, "input"));
    cli_print(stdout, CLI_PLAIN, ": ");
    cli_print(stdout, ok ? CLI_GREEN : CLI_RED, "%s", ok ? "passed" : "failed");
    if (*cli_text(document, "family"))
        cli_print(stdout, CLI_PLAIN, "; %s, %.0f tensors", cli_text(document, "family"),
                  cli_number(document, "tensor_count"));
    if (tensors && tensors->child)
        cli_print(stdout, CLI_PLAIN, ", %d compared with %s", cJSON_GetArraySize(tensors),
                  cli_text(document, "source"));
    cli_print(stdout, CLI_PLAIN, "\n");
}

void cli_print_findings(const cJSON *document, const cli_display *display) {
    cli_print_notices(document, display);
    if (cJSON_IsTrue(cli_member(document, "ok")))
        return;
    char codes[1024], message[sizeof codes + 128];
    list_codes(document, "error", codes, sizeof codes);
    bool strict = !*codes;
    if (strict)
        list_codes(document, "warning", codes, sizeof codes);
    (void)snprintf(message, sizeof message, "%sto accept the file anyway, pass --allow %s",
                   strict ? "--strict allows no warning; " : "", codes);
    cli_print_message(strict ? "error" : "note", message);
}

void cli_print_verification(const cJSON *document, const cli_display *display) {
    const cJSON *tensors = cli_member(document, "tensors");
    bool ok = cJSON_IsTrue(cli_member(document, "ok"));
    if (!display->quiet && tensors && tensors->child)
        print_tensors(tensors, display->verbose);
    cli_print_findings(document, display);
    if (!display->quiet)
        print_outcome(document, ok);
}
