#include "os/thread.h"

#include <pthread.h>
#include <time.h>

struct tg_mutex {
    pthread_mutex_t lock;
};

static void destroy_mutex(void *mutex) {
    pthread_mutex_destroy(&((tg_mutex *)mutex)->lock);
}

tg_mutex *tg_mutex_new(tg_arena *arena, tg_error *err) {
    tg_mutex *mutex = TG_NEW(arena, tg_mutex, 1, err);
    if (!mutex)
        return NULL;
    if (pthread_mutex_init(&mutex->lock, NULL) != 0) {
        (void)tg_fail_memory(err);
        return NULL;
    }
    return tg_arena_defer(arena, destroy_mutex, mutex, err) ? mutex : NULL;
}

void tg_mutex_lock(tg_mutex *mutex) {
    pthread_mutex_lock(&mutex->lock);
}

void tg_mutex_unlock(tg_mutex *mutex) {
    pthread_mutex_unlock(&mutex->lock);
}

struct tg_condvar {
    pthread_cond_t variable;
};

static void destroy_condition(void *condition) {
    pthread_cond_destroy(&((tg_condvar *)condition)->variable);
}

tg_condvar *tg_condvar_new(tg_arena *arena, tg_error *err) {
    tg_condvar *condition = TG_NEW(arena, tg_condvar, 1, err);
    if (!condition)
        return NULL;
    if (pthread_cond_init(&condition->variable, NULL) != 0) {
        (void)tg_fail_memory(err);
        return NULL;
    }
    return tg_arena_defer(arena, destroy_condition, condition, err) ? condition : NULL;
}

bool tg_condvar_wait(tg_condvar *condition, tg_mutex *mutex, unsigned milliseconds) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    long long nanoseconds = end.tv_nsec + milliseconds * 1000000LL;
    end.tv_sec += (time_t)(nanoseconds / 1000000000);
    end.tv_nsec = (long)(nanoseconds % 1000000000);
    return pthread_cond_timedwait(&condition->variable, &mutex->lock, &end) == 0;
}

void tg_condvar_wake_all(tg_condvar *condition) {
    pthread_cond_broadcast(&condition->variable);
}

double tg_clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static tg_mutex global = {PTHREAD_MUTEX_INITIALIZER};

void tg_global_lock(void) {
    tg_mutex_lock(&global);
}

void tg_global_unlock(void) {
    tg_mutex_unlock(&global);
}

typedef struct {
    pthread_t thread;
    void (*work)(void *context, unsigned worker);
    void *context;
    unsigned number;
} worker;

static void *run_worker(void *argument) {
    const worker *self = argument;
    self->work(self->context, self->number);
    return NULL;
}

void tg_threads_run(unsigned count, void (*work)(void *context, unsigned worker), void *context) {
    // The default differs from 128 KiB (musl) to 8 MiB, which counts against `ulimit -v`.
    enum {
        STACK_SIZE = 1 << 20
    };
    worker workers[TG_MAX_THREADS];
    unsigned started = 1;
    pthread_attr_t attributes;
    if (count > 1 && pthread_attr_init(&attributes) == 0) {
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
        for (; started < count && started < TG_MAX_THREADS; started++) {
            worker *next = &workers[started];
            *next = (worker){.work = work, .context = context, .number = started};
            if (pthread_create(&next->thread, &attributes, run_worker, next) != 0)
                break;
        }
        pthread_attr_destroy(&attributes);
    }
    work(context, 0);
    while (--started > 0)
        pthread_join(workers[started].thread, NULL);
}
