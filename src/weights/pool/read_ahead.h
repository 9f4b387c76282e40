// Lists what a pass will read, and when, so that files at an address can be fetched ahead of it.
#ifndef TG_WEIGHTS_POOL_READ_AHEAD_H
#define TG_WEIGHTS_POOL_READ_AHEAD_H

#include "read/source/remote.h"
#include "weights/pool/workload.h"

// Until `arena` is freed, `remote` expects the reads of `count` workloads, in order, while the
// progress that it is told rises from `start` by their `bytes`.
bool tg_expect_workloads(tg_arena *arena, tg_remote *remote, const tg_workload *loads, size_t count,
                         uint64_t start, tg_error *err);

#endif
