// Whether an existing output is up to date. Its fingerprint must match, and since that hashes only
// samples of the sources, it must also have changed later than each of them.
#ifndef TG_JOB_FRESHNESS_H
#define TG_JOB_FRESHNESS_H

#include "run/run.h"

typedef enum {
    TG_OUTPUT_ABSENT,
    TG_OUTPUT_FOREIGN, // not written by togguf
    TG_OUTPUT_STALE,   // ours, but from other sources or options, or cut short
    TG_OUTPUT_CURRENT,
} tg_output_state;

// Examines the file at the target's path. `bytes` is its size.
bool tg_output_state_of(const tg_target *target, const tg_source_log *sources,
                        tg_output_state *state, uint64_t *bytes, tg_error *err);

#endif
