/* SciPy's BLAS and LAPACK routines, and the hold that keeps them off their own threads.
 *
 * A header that includes this one declares what it calls, on lines that start with `hr_routine`:
 *
 *     hr_routine hr_sgemm, hr_dgemm;
 *
 * `runtime/blas.py` fills these in when the binary is loaded. Every argument is a pointer, and
 * every integer an `int`. Calls belong between `hr_hold_blas()` and `hr_release_blas()`.
 */
#pragma once

typedef void (*hr_routine)();

/* One for the whole process, since the number of threads is a setting of the whole library. */
typedef struct {
    int (*get)(void);
    void (*set)(int64_t);
    int holders, saved;
    bool lock;
} hr_blas_setting;
hr_blas_setting *hr_blas_threads;

int sched_yield(void);

/* The first holder takes the user's setting, and the last gives it back. */
HR_OUTLINED void hr_count_holders(int change) {
    hr_blas_setting *threads = hr_blas_threads;
    if (!threads->set) return;
    while (__atomic_test_and_set(&threads->lock, __ATOMIC_ACQUIRE)) sched_yield();
    if (!threads->holders && (threads->saved = threads->get()) > 1) threads->set(1);
    threads->holders += change;
    /* If it is no longer 1, the user has made a new setting meanwhile. */
    if (!threads->holders && threads->saved > 1 && threads->get() == 1)
        threads->set(threads->saved);
    __atomic_clear(&threads->lock, __ATOMIC_RELEASE);
}

static inline void hr_hold_blas(void) { hr_count_holders(1); }
static inline void hr_release_blas(void) { hr_count_holders(-1); }

int omp_in_parallel(void);

/* How many threads a routine's work may be split over. */
static inline int64_t hr_free_threads(const hr_call *call) {
#ifdef _OPENMP
    if (omp_in_parallel()) return 1;
#endif
    return hr_threads(call);
}
