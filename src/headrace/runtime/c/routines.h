/* SciPy's BLAS and LAPACK routines, and the hold that keeps them off their own threads.
 *
 * A header that includes this one declares what it calls, on lines that start with `hr_routine`:
 *
 *     hr_routine hr_sgemm, hr_dgemm;
 *
 * `runtime/blas.py` fills these in when the binary is loaded. Every argument is a pointer, and
 * every integer an `int`. Calls belong between `hr_hold_blas` and `hr_release_blas`.
 */
#pragma once

typedef void (*hr_routine)();

/* One for the whole process. */
typedef struct {
    int (*get)(void);
    void (*set)(int64_t);
    int most_callers; /* That it was built for at one time, or 0. */
    bool is_per_thread; /* Otherwise the number of threads is a setting of the whole library. */
    int holders, saved, held;
    bool lock;
} hr_blas_setting;
hr_blas_setting *hr_blas_threads;

/* The first holder takes the user's setting, and the last gives it back. */
HR_OUTLINED void hr_count_holders(int change, int most) {
    hr_blas_setting *threads = hr_blas_threads;
    while (__atomic_test_and_set(&threads->lock, __ATOMIC_ACQUIRE)) sched_yield();
    if (!threads->holders) threads->held = threads->saved = threads->get();
    if (threads->held > most) threads->set(threads->held = most);
    threads->holders += change;
    /* If it is no longer as it was held, the user has made a new setting meanwhile. */
    if (!threads->holders && threads->saved != threads->held && threads->get() == threads->held)
        threads->set(threads->saved);
    __atomic_clear(&threads->lock, __ATOMIC_RELEASE);
}

/* Gives what `hr_release_blas` needs. Parts share the hold of `hr_run_blas_parts`, with no lock. */
HR_OUTLINED int hr_hold_blas_to(const hr_call *call, int most) {
    hr_blas_setting *threads = hr_blas_threads;
    int own = threads->is_per_thread ? threads->get() : 0;
    if (own > most) threads->set(most);
    else if (!own && threads->set && !call->is_divided) hr_count_holders(1, most);
    return own;
}

static inline int hr_hold_blas(const hr_call *call) { return hr_hold_blas_to(call, 1); }

HR_OUTLINED void hr_release_blas(const hr_call *call, int own) {
    hr_blas_setting *threads = hr_blas_threads;
    if (own > 1) threads->set(own);
    else if (!own && threads->set && !call->is_divided) hr_count_holders(-1, INT32_MAX);
}

HR_OUTLINED void hr_run_held_part(hr_call *call, int64_t part, void *const *given) {
    const hr_parts *parts = given[0];
    int hold = hr_hold_blas(call);
    parts->task(call, part, parts->given);
    hr_release_blas(call, hold);
}

/* For parts that call routines. */
HR_OUTLINED void hr_run_blas_parts(hr_call *call, hr_parts parts) {
    int most = hr_blas_threads->most_callers, hold = hr_hold_blas(call);
    hr_parts held = {hr_run_held_part, (void *[]){&parts}, parts.count, parts.are_uneven};
    hr_run_parts_on(most && most < call->threads ? most : call->threads, call, held);
    hr_release_blas(call, hold);
}

/* How many threads a routine's work may be split over. */
static inline int64_t hr_free_threads(const hr_call *call) {
    return call->is_divided ? 1 : call->threads;
}
