/* The steps of the elementary functions that are no operators of C; see expr/elementary/steps.py. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define HR_IN_LANES static inline __attribute__((always_inline, unused))
#define HR_PURE static __attribute__((const, unused))

#define HR_BIT_CASTS(width, T) \
    HR_IN_LANES uint##width##_t hr_bits##width(T x) { \
        return (union { T x; uint##width##_t bits; }){x}.bits; \
    } \
    HR_IN_LANES T hr_float##width(uint##width##_t bits) { \
        return (union { uint##width##_t bits; T x; }){bits}.x; \
    }
HR_BIT_CASTS(32, float)
HR_BIT_CASTS(64, double)

/* A choice in a vector loop. GCC would take `?:` for a branch, and copy what follows into both
 * sides, after which it often finds no vectors. */
#ifdef __clang__
#define HR_BLEND(width, condition, yes, no) ((condition) ? (yes) : (no))
#else
#define HR_BLEND(width, condition, yes, no) \
    hr_float##width(hr_bits##width(no) ^ \
                    ((hr_bits##width(yes) ^ hr_bits##width(no)) & -(uint##width##_t)(condition)))
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
#define HR_MAD32 __builtin_fmaf
#define HR_MAD64 __builtin_fma
#define HR_FUSED32 __builtin_fmaf
#define HR_FUSED64 __builtin_fma
#else
#define HR_MAD32(a, b, c) ((a) * (b) + (c))
#define HR_MAD64 HR_MAD32
#define HR_FUSED32(a, b, c) ((float)((double)(a) * (b) + (c)))
#define HR_FUSED64 hr_fused

HR_IN_LANES double hr_upper_half(double x) {
    return hr_float64((hr_bits64(x) + (1 << 26)) & -((uint64_t)1 << 27));
}

/* Dekker's method: products of halves are exact, and give what the whole product has lost. */
HR_IN_LANES double hr_fused(double a, double b, double c) {
    const double a1 = hr_upper_half(a), a2 = a - a1, b1 = hr_upper_half(b), b2 = b - b1;
    const double product = a * b;
    return (product + c) + (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2);
}
#endif
