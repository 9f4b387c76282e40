#include "os/thread.h"
#include "os/windows_base.h"

#include <process.h>

struct tg_mutex {
    SRWLOCK lock;
};

tg_mutex *tg_mutex_new(tg_arena *arena, tg_error *err) {
    tg_mutex *mutex = TG_NEW(arena, tg_mutex, 1, err);
    if (mutex)
        InitializeSRWLock(&mutex->lock);
    return mutex;
}

void tg_mutex_lock(tg_mutex *mutex) {
    AcquireSRWLockExclusive(&mutex->lock);
}

void tg_mutex_unlock(tg_mutex *mutex) {
    ReleaseSRWLockExclusive(&mutex->lock);
}

struct tg_condvar {
    CONDITION_VARIABLE variable;
};

tg_condvar *tg_condvar_new(tg_arena *arena, tg_error *err) {
    tg_condvar *condition = TG_NEW(arena, tg_condvar, 1, err);
    if (condition)
        InitializeConditionVariable(&condition->variable);
    return condition;
}

bool tg_condvar_wait(tg_condvar *condition, tg_mutex *mutex, unsigned milliseconds) {
    return SleepConditionVariableSRW(&condition->variable, &mutex->lock, milliseconds, 0);
}

void tg_condvar_wake_all(tg_condvar *condition) {
    WakeAllConditionVariable(&condition->variable);
}

double tg_clock_seconds(void) {
    LARGE_INTEGER ticks, ticks_per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&ticks_per_second);
    return (double)ticks.QuadPart / (double)ticks_per_second.QuadPart;
}

static tg_mutex global = {SRWLOCK_INIT};

void tg_global_lock(void) {
    tg_mutex_lock(&global);
}

void tg_global_unlock(void) {
    tg_mutex_unlock(&global);
}

typedef struct {
    HANDLE thread;
    void (*work)(void *context, unsigned worker);
    void *context;
    unsigned number;
} worker;

static unsigned __stdcall run_worker(void *argument) {
    const worker *self = argument;
    self->work(self->context, self->number);
    return 0;
}

void tg_threads_run(unsigned count, void (*work)(void *context, unsigned worker), void *context) {
    worker workers[TG_MAX_THREADS];
    unsigned started = 1;
    for (; started < count && started < TG_MAX_THREADS; started++) {
        worker *next = &workers[started];
        *next = (worker){.work = work, .context = context, .number = started};
        next->thread =
            tg_windows_handle((intptr_t)_beginthreadex(NULL, 0, run_worker, next, 0, NULL));
        if (!next->thread)
            break;
    }
    work(context, 0);
    while (--started > 0) {
        WaitForSingleObject(workers[started].thread, INFINITE);
        CloseHandle(workers[started].thread);
    }
}
