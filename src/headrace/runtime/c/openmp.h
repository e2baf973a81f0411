/* OpenMP in place of the pool: for exported programs, and for native code that uses it too. */
#pragma once
#include "call.h"
#include "float_mode.h"

int omp_get_max_threads(void);

static inline void hr_run_in_openmp(hr_call *call, const hr_parts *parts, int threads) {
    const uint64_t mode = hr_float_mode();
    /* A thread that starts now would inherit the mode, and keep it. */
    hr_set_float_mode(mode & ~(uint64_t)HR_FLUSH);
#pragma omp parallel num_threads(threads)
    {
        const uint64_t own_mode = hr_float_mode();
        hr_set_float_mode(mode);
        if (parts->are_uneven) {
#pragma omp for schedule(dynamic) nowait
            for (int64_t part = 0; part < parts->count; part++) parts->task(call, part, parts->given);
        } else {
#pragma omp for schedule(static) nowait
            for (int64_t part = 0; part < parts->count; part++) parts->task(call, part, parts->given);
        }
        hr_set_float_mode(own_mode);
    }
    hr_set_float_mode(mode);
}

static inline int hr_openmp_threads(void) {
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

/* OpenMP's threads do not survive a fork, and its runtime would wait for them forever. */
static inline void hr_prefer_openmp(hr_call *call) {
#ifdef _OPENMP
    if (!call->is_forked) call->run_parts = hr_run_in_openmp;
#endif
}
