/* The threads that compiled calls share. There is one pool, in the library of `binder.c`.
 *
 * A job has a lane for each thread, with that thread's parts. The caller offers the job to the
 * workers, and starts on its own lane. Whoever has emptied a lane claims parts from the others.
 * At the end the caller takes back the offers that nobody has taken up. So it waits only for parts
 * that are running, and never for a worker that is asleep, put aside, or busy for another caller.
 *
 * Each worker has a mailbox, and each lane a counter, on a cache line of its own. Workers pass an
 * offer on along a tree, so no word of memory is written by all.
 */
#pragma once
#include "call.h"
#include "float_mode.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

enum { HR_MOST_THREADS = 1024, CACHE_LINE = 128, FAN_OUT = 16, NEIGHBOURS = 4, TAKEN = 1 };
enum { WORKER_STACK_BYTES = 8 << 20 }; /* As on Linux; other systems give far less. */

/* In nanoseconds. */
enum {
    BUSY_SPIN = 10000,     /* After this, a spinning thread lets others have its core. */
    LONG_ABSENCE = 400000, /* If it then stays away so long, the core is wanted. */
    SHORTEST_REST = 500000,
    LONGEST_REST = 64000000,
    BETWEEN_POLLS = 10000000,
};

/* `threads.py` mirrors and fills it. */
typedef struct {
    int count; /* 0 if Python must be asked. */
    int spin_time;
    int is_bound; /* Whether each worker stays on one core. */
    int is_forked;
    unsigned long main_thread;
    unsigned char cores[HR_MOST_THREADS]; /* A bit for each that workers may use. */
} hr_pool_settings;

typedef struct {
    _Alignas(CACHE_LINE) int64_t claimed;
} lane;

typedef struct {
    hr_call *call;
    hr_parts parts;
    int lane_count;
    lane *lanes;
    uint64_t float_mode;
} job;

typedef struct {
    _Alignas(CACHE_LINE) uintptr_t offer; /* None, a job, or a job with TAKEN. */
    int is_asleep, is_resting, waiting_callers;
    pthread_mutex_t lock;
    pthread_cond_t woken, finished;
} worker;

static const hr_pool_settings *pool_settings;
static worker workers[HR_MOST_THREADS]; /* By lane, so the first stays unused. */
static int worker_end = 1, worker_limit = HR_MOST_THREADS;
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

static bool exchanged(uintptr_t *place, uintptr_t old, uintptr_t new) {
    return __atomic_compare_exchange_n(place, &old, new, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static int64_t nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static struct timespec as_timespec(int64_t time) {
    return (struct timespec){time / 1000000000, time % 1000000000};
}

/* Working */

/* Even parts are dealt in runs, so that a thread meets the same data in each step. */
static void empty_lane(const job *j, int number) {
    const hr_parts *parts = &j->parts;
    int64_t first = number, stop = parts->count, step = j->lane_count;
    if (!parts->are_uneven) {
        first = parts->count * number / j->lane_count;
        stop = parts->count * (number + 1) / j->lane_count;
        step = 1;
    }
    int64_t *claimed = &j->lanes[number].claimed;
    while (first + __atomic_load_n(claimed, __ATOMIC_RELAXED) * step < stop) {
        int64_t part = first + __atomic_fetch_add(claimed, 1, __ATOMIC_RELAXED) * step;
        if (part < stop) parts->task(j->call, part, parts->given);
    }
}

/* Only the caller looks at every lane. If all did, that would take longer than many a part. */
static void work(const job *j, int own) {
    for (int distance = 0; distance < j->lane_count;) {
        empty_lane(j, (own + distance) % j->lane_count);
        distance += own && distance >= NEIGHBOURS ? distance : 1;
    }
}

static void recruit(const job *j, int parent) {
    int stop = FAN_OUT * (parent + 1) + 1, end = LOAD(worker_end);
    for (int k = FAN_OUT * parent + 1; k < stop && k < j->lane_count && k < end; k++) {
        worker *w = &workers[k];
        bool is_offered = exchanged(&w->offer, 0, (uintptr_t)j);
        if (is_offered && LOAD(w->is_asleep) && __atomic_exchange_n(&w->is_asleep, 0, __ATOMIC_SEQ_CST)) {
            pthread_mutex_lock(&w->lock);
            pthread_mutex_unlock(&w->lock);
            pthread_cond_signal(&w->woken);
        }
        if (!is_offered || LOAD(w->is_resting)) recruit(j, k);
    }
}

/* Waiting */

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

typedef enum { CHANGED, UNCHANGED, CROWDED } outcome;

static outcome spin_while(const worker *w, uintptr_t offer) {
    for (int64_t start = 0;;) {
        for (int k = 0; k < 16; k++, relax())
            if (LOAD(w->offer) != offer) return CHANGED;
        int64_t now = nanoseconds(CLOCK_MONOTONIC);
        if (!start) start = now;
        if (now - start >= pool_settings->spin_time) return UNCHANGED;
        if (now - start < BUSY_SPIN) continue;
        sched_yield();
        if (nanoseconds(CLOCK_MONOTONIC) - now > LONG_ABSENCE) return CROWDED;
    }
}

static void sleep_until_offered(worker *w) {
    pthread_mutex_lock(&w->lock);
    STORE(w->is_asleep, 1);
    while (LOAD(w->is_asleep) && !LOAD(w->offer)) pthread_cond_wait(&w->woken, &w->lock);
    STORE(w->is_asleep, 0);
    pthread_mutex_unlock(&w->lock);
}

/* The caller goes on looking for an interruption, which a part that never ends waits to hear of. */
static void wait_for(worker *w, const job *j) {
    uintptr_t taken = (uintptr_t)j | TAKEN;
    if (LOAD(w->offer) == (uintptr_t)j && exchanged(&w->offer, (uintptr_t)j, 0)) return;
    if (spin_while(w, taken) == CHANGED) return;
    __atomic_add_fetch(&w->waiting_callers, 1, __ATOMIC_SEQ_CST);
    while (LOAD(w->offer) == taken) {
        struct timespec limit = as_timespec(nanoseconds(CLOCK_REALTIME) + BETWEEN_POLLS);
        pthread_mutex_lock(&w->lock);
        if (LOAD(w->offer) == taken) pthread_cond_timedwait(&w->finished, &w->lock, &limit);
        pthread_mutex_unlock(&w->lock);
        j->call->should_stop(j->call, HR_UNTIL_ASKED_TWICE);
    }
    __atomic_sub_fetch(&w->waiting_callers, 1, __ATOMIC_SEQ_CST);
}

/* Workers */

static void serve(worker *w, const job *j) {
    recruit(j, w - workers);
    if (hr_float_mode() != j->float_mode) hr_set_float_mode(j->float_mode);
    work(j, w - workers);
    STORE(w->offer, 0); /* From here on, the job may be gone. */
    if (LOAD(w->waiting_callers)) {
        pthread_mutex_lock(&w->lock);
        pthread_mutex_unlock(&w->lock);
        pthread_cond_broadcast(&w->finished);
    }
}

/* It would otherwise inherit those of the thread that started it. */
static void take_cores(int number) {
#ifdef __linux__
    size_t size = sizeof pool_settings->cores;
    _Alignas(cpu_set_t) unsigned char bits[sizeof pool_settings->cores];
    cpu_set_t *cores = __builtin_memcpy(bits, pool_settings->cores, size);
    int count = CPU_COUNT_S(size, cores);
    for (int core = 0, place = 0; pool_settings->is_bound && core < 8 * size; core++)
        if (CPU_ISSET_S(core, size, cores) && place++ != number % count) CPU_CLR_S(core, size, cores);
    if (count) sched_setaffinity(0, size, cores);
#endif
}

/* Where cores are scarce, waking and spinning cost more than a worker gives. So one whose core is
 * wanted rests, and for longer each time. Nobody wakes it then, but it joins a job that lasts. */
static void *run_worker(void *own) {
    worker *w = own;
    int64_t rest = 0, rested_until = 0;
    take_cores(w - workers);
    for (;;) {
        uintptr_t offer = LOAD(w->offer);
        if (offer && exchanged(&w->offer, offer, offer | TAKEN)) serve(w, (const job *)offer);
        outcome waited = spin_while(w, 0);
        if (waited == UNCHANGED) sleep_until_offered(w);
        if (waited != CROWDED) continue;
        bool is_again = nanoseconds(CLOCK_MONOTONIC) - rested_until < LONGEST_REST / 4 + rest;
        rest = !is_again ? SHORTEST_REST : rest < LONGEST_REST ? 2 * rest : rest;
        struct timespec time = as_timespec(rest);
        STORE(w->is_resting, 1);
        nanosleep(&time, NULL);
        STORE(w->is_resting, 0);
        rested_until = nanoseconds(CLOCK_MONOTONIC);
    }
    return NULL;
}

/* If the system has no more threads to give, their lanes are emptied by the others. */
static void start_workers(int end) {
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_mutex_lock(&starting);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    sigfillset(&all); /* Signals are for Python's threads, but for those of a crash. */
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS), sigdelset(&all, SIGFPE), sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (worker_end < end && worker_end < worker_limit) {
        worker *w = &workers[worker_end];
        pthread_t thread;
        *w = (worker){0};
        pthread_mutex_init(&w->lock, NULL);
        pthread_cond_init(&w->woken, NULL);
        pthread_cond_init(&w->finished, NULL);
        if (pthread_create(&thread, &attributes, run_worker, w)) STORE(worker_limit, worker_end);
        else STORE(worker_end, worker_end + 1);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    pthread_mutex_unlock(&starting);
}

/* A child of `fork` has none of the workers, and starts its own when it needs them. */
static void hr_forget_workers(void) {
    while (worker_end > 1) workers[--worker_end].offer = 0;
    worker_limit = HR_MOST_THREADS;
    pthread_mutex_init(&starting, NULL);
}

static void hr_run_in_pool(hr_call *call, const hr_parts *parts, int threads) {
    if (LOAD(worker_end) < threads && LOAD(worker_end) < LOAD(worker_limit)) start_workers(threads);
    lane lanes[threads];
    for (int k = 0; k < threads; k++) lanes[k].claimed = 0;
    const job j = {call, *parts, threads, lanes, hr_float_mode()};
    recruit(&j, 0);
    work(&j, 0);
    /* In rising order, since a worker has made all its offers by the time that it is done. */
    for (int k = 1; k < threads && k < LOAD(worker_end); k++) wait_for(&workers[k], &j);
}
