// One input and its outputs, from opening the input to renaming the finished outputs.
#ifndef TG_JOB_CONVERSION_H
#define TG_JOB_CONVERSION_H

#include "job/freshness.h"
#include "job/naming.h"
#include "options/settings.h"

// Set the first three fields and zero the rest.
typedef struct {
    const char *input;
    const tg_settings *settings;
    // As in a batch: an output that is up to date is skipped, and a stale one of ours is replaced.
    bool updating;

    tg_arena arena;
    const tg_outline *outline;
    tg_output_pattern pattern;
    tg_target targets[TG_MAX_TARGETS];
    size_t target_count;
    bool planned; // the fields above are complete
    tg_inputs inputs;
    tg_strings read_paths; // of `inputs`, the input itself and the job file: none may be replaced
    // Whether each output is up to date, and the size of the file that is already there.
    bool skipped[TG_MAX_TARGETS];
    uint64_t existing_bytes[TG_MAX_TARGETS];
    bool verified;            // the outputs that were written passed verification
    tg_notices value_notices; // what reading the values showed
    tg_notices notices;       // those, after the outline's and the plans'
} tg_conversion;

// Opens the input, plans and names every output, and decides which of them to write. Fails if that
// would harm a file or if --strict forbids it. Changes nothing on disk.
bool tg_conversion_prepare(tg_conversion *c, const tg_kernels *kernels, tg_error *err);

// Appends the description of a conversion that succeeded.
typedef void tg_conversion_reporter(tg_buffer *out, const tg_conversion *c);

// Prepares the conversion, writes and verifies its outputs under temporary names, reports, and
// renames them. On failure `out` is as it was, and so is every file, except that the outputs before
// a failed rename keep their new names.
bool tg_conversion_run(tg_conversion *c, const tg_pool *pool, tg_conversion_reporter *report,
                       tg_buffer *out, tg_error *err);

// Also removes unfinished outputs.
void tg_conversion_free(tg_conversion *c);

#endif
