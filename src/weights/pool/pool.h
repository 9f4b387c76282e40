// A thread pool that works through tensors chunk by chunk, in order, without waiting at the end of
// each tensor.
#ifndef TG_WEIGHTS_POOL_POOL_H
#define TG_WEIGHTS_POOL_POOL_H

#include "kernels/kernels.h"
#include "weights/pool/workload.h"

// Fetches ahead what a pass will read, from files that are slow to reach.
typedef struct {
    // NULL if the command has opened no such file, or else what the other functions are given.
    void *(*in_use)(void);
    // Until `arena` is freed, expects the reads of `count` workloads, in order, while the progress
    // rises from `start` by their `bytes`. May lower the number of workers.
    bool (*expect)(tg_arena *arena, void *files, const tg_workload *loads, size_t count,
                   uint64_t start, unsigned *workers, tg_error *err);
    void (*advance)(void *files, uint64_t progress); // from any thread
    bool (*check_wanted)(void *files, tg_error *err);
} tg_read_ahead;

typedef struct {
    const tg_kernels *kernels;
    unsigned threads;
    // NULL, or called now and then on the calling thread with the work done and in all, in bytes of
    // source. Returning false stops the work with TG_ERROR_INTERRUPTED.
    bool (*progress)(void *context, const char *stage, uint64_t done, uint64_t total);
    void *progress_context;
    const tg_read_ahead *read_ahead; // may be NULL
} tg_pool;

// The most workers that a pass has: `threads`, or fewer while it reads ahead.
unsigned tg_pool_workers(const tg_pool *pool);

// Calls the progress function, if there is one, and fails if it asks to stop.
bool tg_pool_report(const tg_pool *pool, const char *stage, uint64_t done, uint64_t total,
                    tg_error *err);

// `count` values from `first` of tensor number `tensor`.
typedef struct {
    size_t tensor;
    uint64_t first;
    size_t count;
} tg_chunk;

typedef struct {
    const char *stage; // for progress: "converting", "verifying"
    const tg_workload *tensors;
    size_t tensor_count;
    size_t first_tensor; // earlier ones count as done
    size_t tensors_left; // this many at the end are left for a later pass

    void *context;
    // Runs on any thread; `worker` is below tg_pool_workers and selects that thread's scratch.
    bool (*work)(void *context, unsigned worker, tg_chunk chunk, tg_error *err);
    // NULL, or runs under a lock after `work`, to merge what the worker found. `last` says that
    // every other chunk of the tensor has been merged. Returning false ends the pass early,
    // without an error, once every chunk already claimed is done: that includes all earlier
    // tensors.
    bool (*merge)(void *context, unsigned worker, tg_chunk chunk, bool last);
} tg_pass;

// Of several failures, reports that of the earliest chunk. Empty tensors have no chunks.
bool tg_pool_run(const tg_pool *pool, const tg_pass *pass, tg_error *err);

#endif
