/* The draws of Python's `random` module, on that generator's own memory. */
#pragma once
#include "random/draws.h"

/* MT19937, of Matsumoto and Nishimura (1998). */
enum { HR_TWISTER_WORDS = 624, HR_TWISTER_SHIFT = 397 };
typedef struct {
    uint32_t next, words[HR_TWISTER_WORDS];
} hr_twister;

static inline void hr_twist_word(uint32_t *words, int k, int following, int far) {
    const uint32_t joined = (words[k] & 0x80000000) | (words[following] & 0x7fffffff);
    words[k] = words[far] ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0df);
}

HR_OUTLINED void hr_twist(uint32_t *words) {
    enum { N = HR_TWISTER_WORDS, M = HR_TWISTER_SHIFT };
    for (int k = 0; k < N - M; k++) hr_twist_word(words, k, k + 1, k + M);
    for (int k = N - M; k < N - 1; k++) hr_twist_word(words, k, k + 1, k + M - N);
    hr_twist_word(words, N - 1, 0, M - 1);
}

/* Python takes no lock, so another thread may draw meanwhile. The index is read only once. */
static inline uint32_t hr_python_word(const hr_generator *g) {
    hr_twister *twister = g->bits;
    uint32_t k = __atomic_load_n(&twister->next, __ATOMIC_RELAXED);
    if (HR_RARE(k >= HR_TWISTER_WORDS)) hr_twist(twister->words), k = 0;
    __atomic_store_n(&twister->next, k + 1, __ATOMIC_RELAXED);
    uint32_t x = twister->words[k];
    x ^= x >> 11;
    x ^= (x << 7) & 0x9d2c5680;
    x ^= (x << 15) & 0xefc60000;
    return x ^ (x >> 18);
}

static inline double hr_python_uniform(const hr_generator *g) {
    const int64_t high = hr_python_word(g) >> 5;
    return (high << 26 | hr_python_word(g) >> 6) * 0x1p-53;
}

static inline uint64_t hr_python_bits(const hr_generator *g, int count) {
    if (count <= 32) return count ? hr_python_word(g) >> (32 - count) : 0;
    const uint64_t low = hr_python_word(g);
    return (uint64_t)(hr_python_word(g) >> (64 - count)) << 32 | low;
}

static inline uint64_t hr_python_below(const hr_generator *g, uint64_t limit) {
    for (;;) {
        const uint64_t x = hr_python_bits(g, 64 - __builtin_clzll(limit));
        if (x < limit) return x;
    }
}

/* The method of Box and Muller. */
static inline double hr_python_gauss(const hr_generator *g) {
    hr_spare *spare = g->spare;
    if (spare->is_there) return spare->is_there = false, spare->value;
    const double angle = hr_python_uniform(g) * (2 * (double)HR_PI);
    const double radius = sqrt(-2 * log(1 - hr_python_uniform(g)));
    *spare = (hr_spare){true, sin(angle) * radius};
    return cos(angle) * radius;
}

/* The ratio of uniforms, of Kinderman and Monahan (1977). */
static inline double hr_python_normal(const hr_generator *g) {
    for (;;) {
        const double u = hr_python_uniform(g), v = 1 - hr_python_uniform(g);
        const double x = 4 * exp(-0.5) / sqrt(2) * (u - 0.5) / v;
        if (x * x / 4 <= -log(v)) return x;
    }
}

HR_DRAW(double, python_uniform, hr_python_uniform(g))
HR_DRAW(double, python_exponential, -log(1 - hr_python_uniform(g)))
HR_DRAW(double, python_gauss, hr_python_gauss(g))
HR_DRAW(double, python_normal, hr_python_normal(g))
HR_DRAW(double, python_lognormal, exp(mu + hr_python_normal(g) * sigma), double mu, double sigma)
HR_DRAW(uint64_t, python_bits, hr_python_bits(g, count), int64_t count)
HR_DRAW(uint64_t, python_below, hr_python_below(g, limit), uint64_t limit)
