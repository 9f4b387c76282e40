// One verification in progress: what its checks share, and how they report.
#ifndef TG_VERIFY_AUDIT_H
#define TG_VERIFY_AUDIT_H

#include "verify/sweep.h"
#include "verify/verify.h"

// A kind of finding that many tensors may share.
typedef struct {
    tg_notice_level level;
    const char *code; // listed in docs/numerical-safety.md
    const char *remedy;
} tg_finding;

#define TG_CHECK_SOURCE "check that this is the file's source, then convert it again"

typedef struct {
    const tg_finding *finding;
    size_t count;
} tg_tally;

typedef struct {
    tg_arena *arena; // the verdict's
    tg_arena *scratch;
    tg_error *err;
    const tg_verify_job *job;
    const tg_pool *pool;
    tg_verdict *verdict;
    TG_LIST(tg_tally) tallies;

    const char *path; // as messages show it
    const tg_model *file;
    tg_request request; // the job's, and what the file records of its own
    // These two have an item for each of the file's tensors.
    const tg_outline *survey;
    const tg_item **sources; // NULL where there is none to compare with
} tg_audit;

// Adds "PATH: tensor 'NAME': CAUSE; REMEDY" to the verdict; `tensor` may be NULL. After the first
// few of its kind a finding is only counted, and tg_audit_finish says how many were left out.
bool tg_audit_report(tg_audit *audit, const tg_finding *finding, const char *tensor,
                     const char *format, ...) TG_PRINTF(4, 5);
bool tg_audit_finish(tg_audit *audit);

// The checks. Like the above, they return false only after filling audit->err.

// ggml's rules for the layout of the data, and the runtimes' for names, types and metadata.
bool tg_check_loading(tg_audit *audit);
// What loads but may give bad output. A conversion's plan has said these things already.
bool tg_check_risks(tg_audit *audit);
// Fills `sources`, and reports tensors that only one side has or whose shapes differ.
bool tg_pair_with_source(tg_audit *audit);
// Judges what the sweep saw, and fills the verdict's `errors`.
bool tg_check_values(tg_audit *audit, const tg_observations *observations);

#endif
