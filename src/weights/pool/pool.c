#include "weights/pool/pool.h"

#include "base/bytes.h"
#include "os/thread.h"

enum {
    REPORT_MILLISECONDS = 100,
    // More would take memory, and only wait for the network.
    MOST_WAITING_WORKERS = 16
};

typedef struct {
    const tg_pool *pool;
    const tg_pass *pass;
    uint64_t total_bytes;
    unsigned workers;
    void *slow_files; // NULL unless the pool reads ahead

    tg_mutex *lock; // guards the rest
    tg_chunk next;
    unsigned started, finished; // of the workers
    tg_condvar *one_finished;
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

static uint64_t progress_of(const queue *q) {
    return tg_min((uint64_t)q->bytes_done, q->total_bytes);
}

// Needs the lock, as the next function does.
static void work_until_done(queue *q, bool reports) {
    const tg_pass *pass = q->pass;
    unsigned worker = q->started++;
    tg_chunk chunk;
    tg_error err;
    while (claim(q, &chunk)) {
        uint64_t done = progress_of(q);
        tg_mutex_unlock(q->lock);
        if (q->slow_files)
            q->pool->read_ahead->advance(q->slow_files, done);
        bool ok = (!reports || tg_pool_report(q->pool, pass->stage, done, q->total_bytes, &err)) &&
                  pass->work(pass->context, worker, chunk, &err);
        tg_mutex_lock(q->lock);
        if (ok)
            record_success(q, worker, chunk);
        else
            record_failure(q, chunk, &err);
    }
    q->finished++;
    tg_condvar_wake_all(q->one_finished);
}

// Workers may wait long for a server, or for each other, and only the command's thread can find out
// that they should stop. So it does no work itself, unless the system has started no other thread.
static void report_until_done(queue *q) {
    while (q->started == 0 || q->finished < q->started) {
        if (tg_condvar_wait(q->one_finished, q->lock, REPORT_MILLISECONDS))
            continue;
        if (q->started == 0)
            work_until_done(q, true);
        uint64_t done = progress_of(q);
        tg_error err;
        tg_mutex_unlock(q->lock);
        bool ok = tg_pool_report(q->pool, q->pass->stage, done, q->total_bytes, &err) &&
                  q->pool->read_ahead->check_wanted(q->slow_files, &err);
        tg_mutex_lock(q->lock);
        if (!ok)
            record_failure(q, q->next, &err);
    }
}

static void run_thread(void *context, unsigned thread) {
    queue *q = context;
    tg_mutex_lock(q->lock);
    if (thread == 0 && q->slow_files)
        report_until_done(q);
    else if (q->started < q->workers)
        work_until_done(q, thread == 0);
    tg_mutex_unlock(q->lock);
}

static void *slow_files(const tg_pool *pool) {
    return pool->read_ahead ? pool->read_ahead->in_use() : NULL;
}

unsigned tg_pool_workers(const tg_pool *pool) {
    return slow_files(pool) ? (unsigned)tg_min(pool->threads, MOST_WAITING_WORKERS) : pool->threads;
}

bool tg_pool_report(const tg_pool *pool, const char *stage, uint64_t done, uint64_t total,
                    tg_error *err) {
    return !pool->progress || pool->progress(pool->progress_context, stage, done, total) ||
           tg_fail_interrupted(err);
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
    q.one_finished = q.lock ? tg_condvar_new(&arena, err) : NULL;
    q.values_done = q.one_finished ? TG_NEW(&arena, uint64_t, pass->tensor_count, err) : NULL;
    q.slow_files = slow_files(pool);
    q.workers = tg_pool_workers(pool);
    bool ok = q.values_done != NULL;
    size_t count = pass->tensor_count - pass->tensors_left - pass->first_tensor;
    if (ok && q.slow_files)
        ok = pool->read_ahead->expect(&arena, q.slow_files, pass->tensors + pass->first_tensor,
                                      count, progress_of(&q), &q.workers, err);
    if (ok)
        tg_threads_run(q.workers + (q.slow_files != NULL), run_thread, &q);
    ok = ok && !q.failed;
    tg_arena_free(&arena);
    return ok && (q.stopping || pass->tensors_left > 0 ||
                  tg_pool_report(pool, pass->stage, q.total_bytes, q.total_bytes, err));
}
