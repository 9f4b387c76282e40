// Checking a GGUF file, ours or not: on its own, and against the checkpoint that it came from.
#ifndef TG_VERIFY_VERIFY_H
#define TG_VERIFY_VERIFY_H

#include "verify/job.h"
#include "weights/pool/pool.h"

// A damaged file is reported in the result. The function fails only if the check itself can't be
// made.
bool tg_verify(tg_arena *arena, const tg_verify_job *job, const tg_pool *pool,
               tg_verify_result *result, tg_error *err);

#endif
