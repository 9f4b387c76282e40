#include "run/pool.h"

#include "base/bytes.h"
#include "os/thread.h"

typedef struct {
    const tg_pool *pool;
    const tg_pass *pass;
    uint64_t total_bytes;

    tg_mutex *lock; // guards the rest
    tg_chunk next;
    uint64_t *values_done; // by tensor
    double bytes_done;
    bool stopping;
    tg_error *err;
    bool failed;
    tg_chunk failed_chunk;
} queue;

static bool claim(queue *q, tg_chunk *chunk) {
    const tg_pass *pass = q->pass;
    size_t end = pass->tensor_count - pass->tensors_left;
    while (q->next.tensor < end && q->next.first == pass->tensors[q->next.tensor].values)
        q->next = (tg_chunk){.tensor = q->next.tensor + 1};
    if (q->stopping || q->next.tensor >= end)
        return false;
    *chunk = q->next;
    uint64_t left = pass->tensors[chunk->tensor].values - chunk->first;
    chunk->count = (size_t)tg_min(left, pass->tensors[chunk->tensor].chunk_values);
    q->next.first += chunk->count;
    return true;
}

static void record_success(queue *q, unsigned worker, tg_chunk chunk) {
    const tg_pass *pass = q->pass;
    const tg_workload *load = &pass->tensors[chunk.tensor];
    q->values_done[chunk.tensor] += chunk.count;
    q->bytes_done += (double)load->bytes * (double)chunk.count / (double)load->values;
    bool last = q->values_done[chunk.tensor] == load->values;
    if (pass->merge && !pass->merge(pass->context, worker, chunk, last))
        q->stopping = true;
}

static void record_failure(queue *q, tg_chunk chunk, const tg_error *err) {
    tg_chunk held = q->failed_chunk;
    if (!q->failed || chunk.tensor < held.tensor ||
        (chunk.tensor == held.tensor && chunk.first < held.first)) {
        *q->err = *err;
        q->failed_chunk = chunk;
    }
    q->failed = q->stopping = true;
}

static void work_until_done(void *context, unsigned worker) {
    queue *q = context;
    const tg_pass *pass = q->pass;
    tg_chunk chunk;
    tg_error err;
    tg_mutex_lock(q->lock);
    while (claim(q, &chunk)) {
        uint64_t done = tg_min((uint64_t)q->bytes_done, q->total_bytes);
        tg_mutex_unlock(q->lock);
        bool ok =
            (worker > 0 || tg_pool_report(q->pool, pass->stage, done, q->total_bytes, &err)) &&
            pass->work(pass->context, worker, chunk, &err);
        tg_mutex_lock(q->lock);
        if (ok)
            record_success(q, worker, chunk);
        else
            record_failure(q, chunk, &err);
    }
    tg_mutex_unlock(q->lock);
}

bool tg_pool_report(const tg_pool *pool, const char *stage, uint64_t done, uint64_t total,
                    tg_error *err) {
    return !pool->progress || pool->progress(pool->progress_context, stage, done, total) ||
           tg_fail(err, TG_ERROR_INTERRUPTED, "interrupted; nothing unfinished was left on disk");
}

bool tg_pool_run(const tg_pool *pool, const tg_pass *pass, tg_error *err) {
    tg_arena arena = {0};
    queue q = {.pool = pool, .pass = pass, .next.tensor = pass->first_tensor, .err = err};
    for (size_t i = 0; i < pass->tensor_count; i++) {
        q.total_bytes += pass->tensors[i].bytes;
        if (i < pass->first_tensor)
            q.bytes_done = (double)q.total_bytes;
    }
    q.lock = tg_mutex_new(&arena, err);
    q.values_done = q.lock ? TG_NEW(&arena, uint64_t, pass->tensor_count, err) : NULL;
    if (q.values_done)
        tg_threads_run(pool->threads, work_until_done, &q);
    bool ok = q.values_done && !q.failed;
    tg_arena_free(&arena);
    return ok && (q.stopping || pass->tensors_left > 0 ||
                  tg_pool_report(pool, pass->stage, q.total_bytes, q.total_bytes, err));
}
