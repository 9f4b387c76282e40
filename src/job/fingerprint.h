// The hash that each output carries, in place of any time or path. It covers togguf's version, the
// header as first planned, the options that the header does not show, and samples of each source.
#ifndef TG_JOB_FINGERPRINT_H
#define TG_JOB_FINGERPRINT_H

#include "run/run.h"

// Hashes the contents, and not the paths, of the files.
bool tg_fingerprint_sources(const tg_source_log *sources, uint64_t *hash, tg_error *err);

// Sets the fingerprint of a planned target.
bool tg_fingerprint_target(tg_target *target, uint64_t sources_hash, tg_encoding encoding,
                           tg_error *err);

#endif
