/* The draws of `np.random.Generator`, by NumPy's own code. The loader sets each `hr_random_...`. */
#pragma once
#include "random/draws.h"

#define HR_NUMPYS_0(T, name) \
    T (*hr_random_##name)(hr_bits *); \
    HR_DRAW(T, name, hr_random_##name(g->bits))
#define HR_NUMPYS_1(T, name, A) \
    T (*hr_random_##name)(hr_bits *, A); \
    HR_DRAW(T, name, hr_random_##name(g->bits, a), A a)
#define HR_NUMPYS_2(T, name, A) \
    T (*hr_random_##name)(hr_bits *, A, A); \
    HR_DRAW(T, name, hr_random_##name(g->bits, a, b), A a, A b)
#define HR_NUMPYS_3(T, name, A) \
    T (*hr_random_##name)(hr_bits *, A, A, A); \
    HR_DRAW(T, name, hr_random_##name(g->bits, a, b, c), A a, A b, A c)

HR_NUMPYS_0(double, standard_cauchy)
HR_NUMPYS_0(double, standard_exponential)
HR_NUMPYS_0(double, standard_normal)
HR_NUMPYS_0(float, standard_exponential_f)
HR_NUMPYS_0(float, standard_normal_f)
HR_NUMPYS_0(float, standard_uniform_f)
HR_NUMPYS_1(double, chisquare, double)
HR_NUMPYS_1(double, exponential, double)
HR_NUMPYS_1(double, pareto, double)
HR_NUMPYS_1(double, power, double)
HR_NUMPYS_1(double, rayleigh, double)
HR_NUMPYS_1(double, standard_gamma, double)
HR_NUMPYS_1(double, standard_t, double)
HR_NUMPYS_1(double, weibull, double)
HR_NUMPYS_1(float, standard_gamma_f, float)
HR_NUMPYS_1(int64_t, geometric, double)
HR_NUMPYS_1(int64_t, logseries, double)
HR_NUMPYS_1(int64_t, poisson, double)
HR_NUMPYS_1(int64_t, zipf, double)
HR_NUMPYS_1(uint64_t, interval, uint64_t)
HR_NUMPYS_2(double, beta, double)
HR_NUMPYS_2(double, f, double)
HR_NUMPYS_2(double, gamma, double)
HR_NUMPYS_2(double, gumbel, double)
HR_NUMPYS_2(double, laplace, double)
HR_NUMPYS_2(double, logistic, double)
HR_NUMPYS_2(double, lognormal, double)
HR_NUMPYS_2(double, noncentral_chisquare, double)
HR_NUMPYS_2(double, normal, double)
HR_NUMPYS_2(double, uniform, double)
HR_NUMPYS_2(double, vonmises, double)
HR_NUMPYS_2(double, wald, double)
HR_NUMPYS_2(int64_t, negative_binomial, double)
HR_NUMPYS_3(double, noncentral_f, double)
HR_NUMPYS_3(double, triangular, double)
HR_NUMPYS_3(int64_t, hypergeometric, int64_t)

static inline double hr_next_double(const hr_generator *g) {
    const hr_bits *bits = g->bits;
    return bits->next_double(bits->state);
}
HR_DRAW(double, standard_uniform, hr_next_double(g))

/* NumPy keeps in a `binomial_t` what it has worked out for the last `n` and `p`. This is larger. */
static _Thread_local double hr_binomial_setup[32];
int64_t (*hr_random_binomial)(hr_bits *, double p, int64_t n, void *setup);
HR_DRAW(int64_t, binomial, hr_random_binomial(g->bits, p, n, hr_binomial_setup), int64_t n, double p)

/* Integers from `low` to `last`. `RandomState` rejects them by a mask, and `Generator` multiplies.
 * Small ones are cut from one word, whose rest passes from draw to draw in `left`. */
uint64_t (*hr_random_bounded_uint64)(hr_bits *, uint64_t low, uint64_t range, uint64_t mask, bool is_masked);
uint16_t (*hr_random_buffered_bounded_uint16)(hr_bits *, uint16_t, uint16_t, uint16_t, bool, int *, uint32_t *);
uint8_t (*hr_random_buffered_bounded_uint8)(hr_bits *, uint8_t, uint8_t, uint8_t, bool, int *, uint32_t *);
uint8_t (*hr_random_buffered_bounded_bool)(hr_bits *, uint8_t, uint8_t, uint8_t, bool, int *, uint32_t *);

#define HR_BOUNDS g->bits, low, last - low, ~0ull >> __builtin_clzll((last - low) | 1), is_masked
#define HR_SMALL_INTEGER(type) \
    HR_DRAW(uint64_t, integer_##type, hr_random_buffered_bounded_##type(HR_BOUNDS, (int *)left, left + 1), \
            uint64_t low, uint64_t last, bool is_masked, uint32_t *left)
HR_DRAW(uint64_t, integer, hr_random_bounded_uint64(HR_BOUNDS), uint64_t low, uint64_t last, bool is_masked)
HR_SMALL_INTEGER(uint16)
HR_SMALL_INTEGER(uint8)
HR_SMALL_INTEGER(bool)

/* Many within the same bounds are quicker at one go. */
void (*hr_random_bounded_uint64_fill)(hr_bits *, uint64_t low, uint64_t range, intptr_t count, bool, void *);
static inline bool hr_draw_integers(
    hr_call *call, const uint64_t *handle, uint64_t low, uint64_t last, bool is_masked, int64_t count, void *result) {
    hr_random_bounded_uint64_fill(((const hr_generator *)handle)->bits, low, last - low, count, is_masked, result);
    return true;
}
