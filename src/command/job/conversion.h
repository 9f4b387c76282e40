// One input and its outputs: their plans, and what is known of them. command/job/execute.h does the
// work.
#ifndef TG_COMMAND_JOB_CONVERSION_H
#define TG_COMMAND_JOB_CONVERSION_H

#include "command/job/file_identity.h"
#include "command/job/freshness.h"
#include "command/job/parts.h"
#include "verify/job.h"

// What the jobs of a batch share.
typedef struct {
    tg_arena *arena;
    const tg_policy *builtin_policy;
    tg_listings listings;
    tg_file_set inputs;  // of every job, labelled with their paths
    tg_file_set outputs; // of the jobs that have run, labelled with the job's input
} tg_batch;

// The outputs that share an outline, and are written in one pass. Each group opens the input for
// itself, so that the fingerprint of an output covers what was read for it and nothing else.
typedef struct {
    const tg_part *part;
    const tg_runtimes *asked; // by the options; the input may choose others
    tg_inputs inputs;
    tg_request request; // without a mix
    const tg_outline *outline;
    uint64_t shared_recipe;
} tg_output_group;

// Set the first three fields and zero the rest.
typedef struct {
    const char *input;
    const tg_settings *settings;
    // NULL outside a batch. In one, an output that is up to date is skipped, and a stale one of
    // ours is replaced.
    tg_batch *batch;

    tg_arena arena;
    tg_output_pattern pattern;
    tg_inputs surveyed; // what was read to find the components
    tg_parts parts;
    tg_output_group groups[TG_MAX_TARGETS];
    size_t group_count;
    tg_target targets[TG_MAX_TARGETS];
    uint64_t recipes[TG_MAX_TARGETS]; // see command/job/fingerprint.h
    size_t target_count;
    bool planned;           // the fields above are complete
    tg_file_set read_files; // the groups' inputs and the job file: none may be replaced
    tg_existing_output existing[TG_MAX_TARGETS]; // in a batch
    tg_fingerprint fingerprints[TG_MAX_TARGETS]; // once the sources have been read
    bool verified;                               // every output passed verification
    tg_file_error errors[TG_MAX_TARGETS];        // once verified
    tg_notices value_notices;                    // what reading the values showed
    tg_notices notices;                          // those, after the outlines' and the plans'
} tg_conversion;

// Opens the input, and plans and names every output.
bool tg_conversion_plan(tg_conversion *c, const tg_kernels *kernels, bool hashing, tg_error *err);

// Makes `notices` afresh, because a plan that is made again may say other things than the first.
// Fails if one of them is a refusal, or a warning under --strict.
bool tg_conversion_check_notices(tg_conversion *c, tg_error *err);

static inline bool tg_conversion_skips(const tg_conversion *c, size_t index) {
    return c->existing[index].state == TG_OUTPUT_CURRENT;
}

const tg_output_group *tg_conversion_group_of(const tg_conversion *c, size_t index);

// Also removes unfinished outputs.
void tg_conversion_free(tg_conversion *c);

#endif
