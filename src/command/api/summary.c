#include "command/api/summary.h"

#include "base/json_writer.h"

#include <stdlib.h>
#include <string.h>

static int compare_kinds(const tg_summary_row *a, const tg_summary_row *b) {
    int order = (int)a->component - (int)b->component;
    if (order == 0)
        order = strcmp(a->source, b->source);
    if (order == 0 && a->type)
        order = strcmp(a->type, b->type);
    return order == 0 && a->action ? strcmp(a->action, b->action) : order;
}

void tg_summary_add(tg_summary *summary, tg_summary_row row) {
    for (size_t i = 0; i < summary->rows.count; i++) {
        tg_summary_row *same = &summary->rows.items[i];
        if (compare_kinds(same, &row) == 0) {
            same->tensors += row.tensors;
            same->parameters += row.parameters;
            same->bytes += row.bytes;
            return;
        }
    }
    tg_error err;
    tg_summary_row *added = TG_PUSH(&summary->arena, &summary->rows, &err);
    if (added)
        *added = row;
    else
        summary->failed = true;
}

static int compare_for_display(const void *first, const void *second) {
    const tg_summary_row *a = first, *b = second;
    if (a->component == b->component && a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return compare_kinds(a, b);
}

void tg_summary_finish(tg_summary *summary, tg_buffer *out) {
    if (summary->rows.count > 0)
        qsort(summary->rows.items, summary->rows.count, sizeof(tg_summary_row),
              compare_for_display);
    tg_json_open(out, "summary", '[');
    for (size_t i = 0; i < summary->rows.count; i++) {
        const tg_summary_row *row = &summary->rows.items[i];
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "component", tg_component_name(row->component));
        tg_json_string(out, "source", row->source);
        if (row->action) {
            tg_json_string(out, "action", row->action);
            tg_json_string(out, "type", row->type);
        }
        tg_json_integer(out, "tensors", row->tensors);
        tg_json_integer(out, "parameters", row->parameters);
        tg_json_integer(out, "bytes", row->bytes);
        tg_json_close(out, '}');
    }
    tg_json_close(out, ']');
    out->failed |= summary->failed;
    tg_arena_free(&summary->arena);
}
