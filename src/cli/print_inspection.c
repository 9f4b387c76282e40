#include "base/text.h"
#include "cli/print.h"

#include <string.h>

static void fill_component(cli_row *row, const cJSON *component) {
    const char *name = cli_text(component, "name");
    cli_cell_format(row, "%s%s%s", cli_text(component, "component"), *name ? ":" : "", name);
    cli_cell(row, cli_text(component, "family"));
    if (*cli_text(component, "prefix"))
        cli_cell(row, cli_text(component, "prefix"));
}

static void fill_summary(cli_row *row, const cJSON *group) {
    cli_cell(row, cli_text(group, "component"));
    cli_cell(row, cli_text(group, "source"));
    cli_cell_format(row, "%.0f", cli_number(group, "tensors"));
    double parameters = cli_number(group, "parameters");
    if (parameters >= 1e9)
        cli_cell_format(row, "%.2f B", parameters / 1e9);
    else if (parameters >= 1e6)
        cli_cell_format(row, "%.1f M", parameters / 1e6);
    else
        cli_cell_format(row, "%.0f", parameters);
    cli_cell_size(row, group, "bytes");
}

// Metadata can be a whole config or a thumbnail; --json has all of it.
static void put_shortened(cli_row *row, const char *text) {
    enum {
        LONGEST = 60
    };
    size_t length = strcspn(text, "\r\n");
    if (length > LONGEST)
        length = LONGEST;
    while (length > 0 && (text[length] & 0xC0) == 0x80)
        length--;
    cli_cell_format(row, "%.*s%s", (int)length, text, text[length] ? "..." : "");
}

static void fill_metadata(cli_row *row, const cJSON *value) {
    cli_cell(row, value->string);
    char printed[4096] = "";
    if (cJSON_IsString(value))
        put_shortened(row, value->valuestring);
    else if (cJSON_IsObject(value))
        cli_cell_format(row, "%.0f values", cli_number(value, "length"));
    else if (cJSON_PrintPreallocated((cJSON *)value, printed, sizeof printed, false))
        put_shortened(row, printed);
}

static void fill_tensor(cli_row *row, const cJSON *tensor) {
    cli_cell(row, cli_text(tensor, "name"));
    cli_cell_shape(row, tensor, "shape");
    cli_cell(row, cli_text(tensor, "source"));
    cli_cell_size(row, tensor, "bytes");
}

static void print_section(const char *const *headings, const cJSON *items,
                          void (*fill)(cli_row *, const cJSON *)) {
    if (!items || !items->child)
        return;
    cli_print(stdout, CLI_PLAIN, "\n");
    cli_print_table(headings, items, fill);
}

static void print_range(const char *label, double lowest, double highest) {
    cli_print(stdout, CLI_PLAIN, ", %s %g", label, lowest);
    if (highest != lowest)
        cli_print(stdout, CLI_PLAIN, " to %g", highest);
}

static void print_adapter(const cJSON *adapter) {
    double layers = cli_number(adapter, "layers");
    cli_print(stdout, CLI_PLAIN, "\n%.0f layer%s", layers, layers == 1 ? "" : "s");
    if (cli_number(adapter, "text_encoder_layers") > 0)
        cli_print(stdout, CLI_PLAIN, " (%.0f of text encoders)",
                  cli_number(adapter, "text_encoder_layers"));
    const cJSON *forms = cli_member(adapter, "forms"), *form;
    cJSON_ArrayForEach(form, forms) {
        cli_print(stdout, CLI_PLAIN, "%s%s", form == forms->child ? ": " : ", ", form->valuestring);
    }
    if (cli_member(adapter, "rank")) {
        print_range("rank", cli_number(adapter, "lowest_rank"), cli_number(adapter, "rank"));
        print_range("scale", cli_number(adapter, "lowest_scale"), cli_number(adapter, "scale"));
    }
    cli_print(stdout, CLI_PLAIN, "\n");
    if (*cli_text(adapter, "trained_on"))
        cli_print(stdout, CLI_PLAIN, "Its metadata says that it is for %s\n",
                  cli_text(adapter, "trained_on"));
}

void cli_print_inspection(const cJSON *document, const cli_display *display) {
    static const char *const components[] = {"component", "family", "prefix", NULL};
    static const char *const summary[] = {"component",   "format", ">tensors",
                                          ">parameters", ">size",  NULL};
    static const char *const metadata[] = {"metadata", "value", NULL};
    static const char *const tensors[] = {"tensor", "shape", "format", ">size", NULL};
    if (!display->quiet) {
        cli_print(stdout, CLI_BOLD, "%s", cli_text(document, "input"));
        const char *family = cli_text(document, "family");
        const cJSON *adapter = cli_member(document, "adapter");
        const char *unknown =
            adapter ? "a model that its layers do not identify" : "no tensors read";
        cli_print(stdout, CLI_PLAIN, ": %s%s, %s, %s", adapter ? "adapter for " : "",
                  *family ? family : unknown, cli_text(document, "container"),
                  tg_format_size((uint64_t)cli_number(document, "bytes")).text);
        int files = cJSON_GetArraySize(cli_member(document, "files"));
        if (files > 1)
            cli_print(stdout, CLI_PLAIN, " in %d files", files);
        cli_print(stdout, CLI_PLAIN, "\n");
        if (adapter)
            print_adapter(adapter);
        print_section(components, cli_member(document, "components"), fill_component);
        print_section(summary, cli_member(document, "summary"), fill_summary);
        print_section(metadata, cli_member(document, "metadata"), fill_metadata);
        print_section(tensors, cli_member(document, "tensors"), fill_tensor);
    }
    cli_print_notices(document, display);
}
