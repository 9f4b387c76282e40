// Threads, locks and time.
#ifndef TG_OS_THREAD_H
#define TG_OS_THREAD_H

#include "base/arena.h"

typedef struct tg_mutex tg_mutex;

// A lock that lasts until `arena` is freed.
tg_mutex *tg_mutex_new(tg_arena *arena, tg_error *err);
void tg_mutex_lock(tg_mutex *mutex);
void tg_mutex_unlock(tg_mutex *mutex);

typedef struct tg_condvar tg_condvar;

// A condition variable that lasts until `arena` is freed.
tg_condvar *tg_condvar_new(tg_arena *arena, tg_error *err);
// Releases `mutex` while it waits. False if the time ran out; it may also return true for no cause.
bool tg_condvar_wait(tg_condvar *condition, tg_mutex *mutex, unsigned milliseconds);
void tg_condvar_wake_all(tg_condvar *condition);

// Seconds since some fixed moment. It never goes back.
double tg_clock_seconds(void);

// One lock for the whole process, around calls to libraries that keep global state.
void tg_global_lock(void);
void tg_global_unlock(void);

enum {
    TG_MAX_THREADS = 256
};

// Calls work(context, worker) on up to `count` threads and waits for them all. Worker 0 is the
// calling thread. If the system grants fewer threads, fewer workers run, so they must share the
// work by claiming it.
void tg_threads_run(unsigned count, void (*work)(void *context, unsigned worker), void *context);

#endif
