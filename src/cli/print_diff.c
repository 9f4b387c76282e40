#include "cli/print.h"

#include <string.h>

enum {
    MOST_NAMED = 10,
    LONGEST_VALUE = 30
};

static void put_value(cli_row *row, const cJSON *value) {
    const char *text = cJSON_GetStringValue(value);
    if (!value)
        cli_cell(row, "-");
    else if (text && cli_text_width(text) <= LONGEST_VALUE)
        cli_cell(row, text);
    else if (text)
        cli_cell_format(row, "(%zu bytes of text)", strlen(text));
    else if (cJSON_IsArray(value) || cJSON_IsObject(value))
        cli_cell_format(row, "(%.0f values)",
                        cJSON_IsArray(value) ? cJSON_GetArraySize(value)
                                             : cli_number(value, "length"));
    else if (cJSON_IsBool(value))
        cli_cell(row, cJSON_IsTrue(value) ? "true" : "false");
    else
        cli_cell_format(row, "%.15g", cJSON_GetNumberValue(value));
}

static void fill_key(cli_row *row, const cJSON *key) {
    cli_cell(row, cli_text(key, "key"));
    put_value(row, cli_member(key, "a"));
    put_value(row, cli_member(key, "b"));
}

static void print_names(const cJSON *names, const char *path, bool all) {
    int count = 0;
    const cJSON *name;
    cJSON_ArrayForEach(name, names) {
        if (count == 0)
            cli_print(stdout, CLI_BOLD, "Only in %s\n", path);
        if (count++ < MOST_NAMED || all)
            cli_print(stdout, CLI_PLAIN, "  %s\n", name->valuestring);
    }
    if (!all && count > MOST_NAMED)
        cli_print(stdout, CLI_DIM, "  and %d more, which -v lists\n", count - MOST_NAMED);
    if (count > 0)
        cli_print(stdout, CLI_PLAIN, "\n");
}

static void fill_tensor(cli_row *row, const cJSON *tensor) {
    cli_cell_tensor_name(row, cli_text(tensor, "name"));
    cli_cell(row, cli_text(tensor, "type_a"));
    cli_cell(row, cli_text(tensor, "type"));
    cli_cell_errors(row, tensor);
    if (cJSON_IsNumber(cli_member(tensor, "max_abs_error")))
        return;
    bool same_shape = cJSON_Compare(cli_member(tensor, "shape_a"), cli_member(tensor, "shape"), 1);
    cli_cell(row, same_shape ? "not measurable" : "shapes differ");
}

void cli_print_diff(const cJSON *document, const cli_display *display) {
    static const char *const key_headings[] = {"key", "A", "B", NULL};
    static const char *const headings[] = {"tensor",  "A",          "B", ">max error",
                                           ">cosine", ">rel. RMSE", "",  NULL};
    if (display->quiet)
        return;
    const char *a = cli_text(document, "a"), *b = cli_text(document, "b");
    const cJSON *keys = cli_member(document, "keys"), *tensors = cli_member(document, "tensors");
    const cJSON *only_a = cli_member(document, "only_in_a");
    const cJSON *only_b = cli_member(document, "only_in_b"), *tensor;
    int differing = 0, shared = cJSON_GetArraySize(tensors);
    cJSON_ArrayForEach(tensor, tensors) {
        differing += !cJSON_IsTrue(cli_member(tensor, "ok"));
    }
    if (keys->child) {
        cli_print_table(key_headings, keys, fill_key);
        cli_print(stdout, CLI_PLAIN, "\n");
    }
    print_names(only_a, a, display->verbose);
    print_names(only_b, b, display->verbose);
    if (differing > 0 || (display->verbose && shared > 0))
        cli_print_worst_tensors(headings, tensors, display->verbose, fill_tensor);
    if (cJSON_IsTrue(cli_member(document, "same")))
        cli_print(stdout, CLI_GREEN, "%s and %s have the same keys and values\n", a, b);
    else
        cli_print(stdout, CLI_BOLD,
                  "%s and %s differ. Keys: %d. Shared tensors: %d of %d. Tensors in one only: %d\n",
                  a, b, cJSON_GetArraySize(keys), differing, shared,
                  cJSON_GetArraySize(only_a) + cJSON_GetArraySize(only_b));
}
