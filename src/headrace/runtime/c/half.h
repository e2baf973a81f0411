/* float16, as its bits. Many compilers lack the type, and the others convert one number at a time.
 * Arithmetic is done in float, so these conversions are all that it needs. They have no branches,
 * and no denormal float occurs in them, so they run in vectors and under any flushing mode. */
#pragma once
#include <stdint.h>

typedef uint16_t hr_half;

enum { HR_HALF_SIGN = 0x8000, HR_HALF_EXPONENT = 0x7c00, HR_HALF_FRACTION = 0x3ff, HR_HALF_NAN = 0x7e00 };

static inline float hr_float_of_half(hr_half x) {
    uint32_t size = x & ~HR_HALF_SIGN, bias = size >= HR_HALF_EXPONENT ? 255 - 31 : 127 - 15;
    union { uint32_t bits; float value; } normal = {(size << 13) + (bias << 23)}, result;
    result.value = size <= HR_HALF_FRACTION ? (int32_t)size * 0x1p-24f : normal.value;
    result.bits |= (uint32_t)(x & HR_HALF_SIGN) << 16;
    return result.value;
}

/* Adding a power of two whose last place is that of the half lets the hardware do the rounding, and
 * leaves the half's significand in the lowest bits of the sum. */
#define HR_DEFINE_HALF_OF(T, Bits, FRACTION_BITS, BIAS) \
    static inline hr_half hr_half_of_##T(T x) { \
        union { T value; Bits bits; } size = {x}, step, sum; \
        Bits sign = size.bits >> (8 * sizeof x - 16) & HR_HALF_SIGN; \
        size.bits = size.bits << 1 >> 1; \
        size.value = size.value < 0x1p16f ? size.value : 0x1p16f; /* That becomes infinity. */ \
        Bits exponent = size.bits >> FRACTION_BITS; \
        exponent = exponent < BIAS - 14 ? BIAS - 14 : exponent; \
        step.bits = (exponent + FRACTION_BITS - 10) << FRACTION_BITS; \
        sum.value = size.value + step.value; \
        Bits rounded = ((exponent - (BIAS - 14)) << 10) + (sum.bits - step.bits); \
        return sign | (x != x ? (Bits)HR_HALF_NAN : rounded); \
    }
HR_DEFINE_HALF_OF(float, uint32_t, 23, 127)
HR_DEFINE_HALF_OF(double, uint64_t, 52, 1023)
