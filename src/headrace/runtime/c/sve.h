/* Support for vector loops in the intrinsics of Arm's SVE. */
#ifndef __ARM_FEATURE_SVE
#error "This program needs SVE: compile it for Arm, with -march=armv8.2-a+sve or -mcpu=native."
#endif
#include <arm_sve.h>

/* Python's integers. A sum has overflowed if its sign is that of neither term. */

static inline svint64_t hr_checked_add_lanes(hr_call *call, svbool_t p, svint64_t a, svint64_t b) {
    svint64_t sum = svadd_x(p, a, b), signs = svand_x(p, sveor_x(p, sum, a), sveor_x(p, sum, b));
    if (HR_RARE(svptest_any(p, svcmplt(p, signs, 0)))) call->overflow = true;
    return sum;
}

static inline svint64_t hr_checked_subtract_lanes(
    hr_call *call, svbool_t p, svint64_t a, svint64_t b) {
    svint64_t rest = svsub_x(p, a, b), signs = svand_x(p, sveor_x(p, a, b), sveor_x(p, a, rest));
    if (HR_RARE(svptest_any(p, svcmplt(p, signs, 0)))) call->overflow = true;
    return rest;
}

static inline svint64_t hr_checked_multiply_lanes(
    hr_call *call, svbool_t p, svint64_t a, svint64_t b) {
    svint64_t low = svmul_x(p, a, b), high = svmulh_x(p, a, b);
    if (HR_RARE(svptest_any(p, svcmpne(p, high, svasr_x(p, low, 63))))) call->overflow = true;
    return low;
}

/* Complex numbers, as a vector of real parts and one of imaginary parts. */

#define HR_PAIRS(bits, T) \
    static inline svfloat##bits##x2_t hr_svdup_f##bits(T _Complex z) { \
        return svcreate2(svdup_f##bits(RE(z)), svdup_f##bits(IM(z))); \
    } \
    static inline svfloat##bits##x2_t hr_svsel_f##bits( \
        svbool_t p, svfloat##bits##x2_t a, svfloat##bits##x2_t b) { \
        return svcreate2(svsel(p, svget2(a, 0), svget2(b, 0)), svsel(p, svget2(a, 1), svget2(b, 1))); \
    } \
    static inline svfloat##bits##x2_t hr_svmul_f##bits( \
        svbool_t p, svfloat##bits##x2_t a, svfloat##bits##x2_t b) { \
        svfloat##bits##_t x = svget2(a, 0), y = svget2(a, 1), u = svget2(b, 0), v = svget2(b, 1); \
        return svcreate2(svsub_x(p, svmul_x(p, x, u), svmul_x(p, y, v)), \
                         svadd_x(p, svmul_x(p, x, v), svmul_x(p, y, u))); \
    }
HR_PAIRS(32, float)
HR_PAIRS(64, double)

/* Scaled by a power of two, so that the squares stay in range. */
static inline svfloat64_t hr_svabs_f64(svbool_t p, svfloat64x2_t z) {
    svfloat64_t x = svabs_x(p, svget2(z, 0)), y = svabs_x(p, svget2(z, 1));
    svfloat64_t larger = svmaxnm_x(p, x, y);
    svint64_t power = svdup_s64_z(svcmplt(p, larger, 1e-150), 600);
    power = svdup_s64_m(power, svcmpgt(p, larger, 1e150), -600);
    x = svscale_x(p, x, power), y = svscale_x(p, y, power);
    svfloat64_t length = svsqrt_x(p, svadd_x(p, svmul_x(p, x, x), svmul_x(p, y, y)));
    return svsel(svcmpeq(p, larger, INFINITY), larger, svscale_x(p, length, svneg_x(p, power)));
}

/* Only in lanes of 64 bits. */
static inline svfloat32_t hr_svabs_f32(svbool_t p, svfloat32x2_t z) {
    svfloat64x2_t wide = svcreate2(svcvt_f64_x(p, svget2(z, 0)), svcvt_f64_x(p, svget2(z, 1)));
    return svcvt_f32_x(p, hr_svabs_f64(p, wide));
}
