// Totals over the tensors that are alike, for summaries.
#ifndef TG_COMMAND_API_SUMMARY_H
#define TG_COMMAND_API_SUMMARY_H

#include "base/buffer.h"
#include "policy/plan/plan.h"

typedef struct {
    tg_component component;
    const char *source;
    const char *action, *type; // both NULL where nothing is converted
    uint64_t tensors, parameters, bytes;
} tg_summary_row;

// Zeroed, it is empty.
typedef struct {
    tg_arena arena;
    TG_LIST(tg_summary_row) rows;
    bool failed;
} tg_summary;

// Adds the row's counts to the row of the same kind.
void tg_summary_add(tg_summary *summary, tg_summary_row row);

// Writes the member "summary", by component and then largest first, and frees the summary.
void tg_summary_finish(tg_summary *summary, tg_buffer *out);

#endif
