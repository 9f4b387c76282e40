// The fingerprint that each output carries, in place of any time or path. It is two hashes:
//
// - The recipe is known before any work. It covers togguf's version, the request, its first plan,
//   the policy, and samples of each source file. It tells most stale outputs from current ones at
//   once.
// - The contents are known once the sources have been read. They cover every byte that was read.
#ifndef TG_COMMAND_JOB_FINGERPRINT_H
#define TG_COMMAND_JOB_FINGERPRINT_H

#include "write/run/run.h"

// The part of the recipe that all targets of a conversion share.
bool tg_hash_shared_recipe(const tg_source_log *sources, const tg_request *request,
                           tg_encoding encoding, tg_hash_fn *hash, uint64_t *shared, tg_error *err);

// The recipe of a target that has its first plan.
bool tg_hash_recipe(const tg_target *target, uint64_t shared, tg_hash_fn *hash, uint64_t *recipe,
                    tg_error *err);

// The contents, after a run, from a log that keeps digests. `imatrix` is the path of the importance
// matrix, or NULL.
bool tg_hash_contents(const tg_source_log *sources, const char *imatrix, uint64_t *contents,
                      tg_error *err);

tg_fingerprint tg_fingerprint_of(uint64_t recipe, uint64_t contents);

// Whether two outputs were made from the same bytes.
bool tg_fingerprints_share_contents(const tg_fingerprint *a, const tg_fingerprint *b);

#endif
