/* A thread's rules for floats: how it rounds, and whether it takes denormal numbers as zero. */
#pragma once
#include <stdint.h>

#if defined(__x86_64__)
enum { HR_FLUSH = 1 << 15 | 1 << 6, HR_STATUS_FLAGS = 63 }; /* It flushes results, and operands. */
static inline uint64_t hr_float_mode(void) { return __builtin_ia32_stmxcsr() & ~HR_STATUS_FLAGS; }
static inline void hr_set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
enum { HR_FLUSH = 1 << 24 };
static inline uint64_t hr_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void hr_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { HR_FLUSH = 0 };
static inline uint64_t hr_float_mode(void) { return 0; }
static inline void hr_set_float_mode(uint64_t mode) {}
#endif

/* Arithmetic on denormal numbers can be very slow. */
#define HR_FLUSHING(call) \
    do { \
        const uint64_t hr_mode = hr_float_mode(); \
        hr_set_float_mode(hr_mode | HR_FLUSH); \
        call; \
        hr_set_float_mode(hr_mode); \
    } while (0)
