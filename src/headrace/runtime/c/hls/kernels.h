/* Support for generated Vitis HLS kernels: words, and the ends of streams. C++14. */
#pragma once
#include <ap_int.h>
#include <hls_burst_maxi.h>
#include <hls_stream.h>
#include <math.h>
#include <stdint.h>

#ifdef HR_SIMULATED
#include "half.h"
#else /* The simulation makes threads of the calls, and counts the accesses. */
#include <hls_half.h>
typedef half hr_half;
#define hr_float_of_half(x) ((float)(x))
#define hr_half_of_float(x) ((half)(x))
#define hr_half_of_double(x) ((half)(x))
#define HR_DATAFLOW
#define HR_ELEMENT(...) __VA_ARGS__
#define HR_JOIN
#define HR_READ(element) (element)
#define HR_WRITE(element, ...) ((element) = (__VA_ARGS__))
template <class T> using hr_pointer = T *;
#endif

#define HR_PI 3.141592653589793238462643383279502884

/* What moves in one cycle. */
template <class T, int W> struct alignas(sizeof(T) * W) hr_word {
    T lane[W];
};
template <class T, int W> using hr_stream = hls::stream<hr_word<T, W>>;
template <class T, int W> using hr_wide_port = hls::burst_maxi<hr_word<T, W>>;

template <class T, int W> void hr_receive(hr_stream<T, W> &stream, T lanes[W]) {
#pragma HLS inline
    const hr_word<T, W> word = stream.read();
    for (int k = 0; k < W; k++) {
#pragma HLS unroll
        lanes[k] = word.lane[k];
    }
}

template <class T, int W> void hr_send(hr_stream<T, W> &stream, const T lanes[W]) {
#pragma HLS inline
    hr_word<T, W> word;
    for (int k = 0; k < W; k++) {
#pragma HLS unroll
        word.lane[k] = lanes[k];
    }
    stream.write(word);
}

/* The W lanes from `shift` on, of two words side by side. */
template <class T, int W>
hr_word<T, W> hr_funnel(const hr_word<T, W> &low, const hr_word<T, W> &high, int shift) {
#pragma HLS inline
    hr_word<T, W> word;
    for (int k = 0; k < W; k++) {
#pragma HLS unroll
        word.lane[k] = k + shift < W ? low.lane[(k + shift) % W] : high.lane[(k + shift) % W];
    }
    return word;
}

/* A row of a stream: `words` words, whose lane x belongs at the element `start + x * stride` of a
 * buffer. Only the lanes `from <= x < to` move. A reader also keeps to the elements
 * `low <= address < high`, since it fetches for both sides of a condition. */
struct hr_row {
    int64_t start, stride, from, to, words, low, high;
};

template <int W> int64_t hr_word_of(int64_t address) { return (address & -(int64_t)W) / W; }

/* One burst a row, at any alignment. A word that two rows share is fetched once. */
template <class T, int W> struct hr_wide_reader {
    hr_word<T, W> held = {};
    int64_t held_at = -1;

    void move(hr_wide_port<T, W> &port, hr_stream<T, W> &stream, const hr_row row) {
#pragma HLS inline
        const int64_t from = row.start + row.from < row.low ? row.low : row.start + row.from;
        const int64_t to = row.start + row.to > row.high ? row.high : row.start + row.to;
        const int64_t first = hr_word_of<W>(from) + (hr_word_of<W>(from) == held_at);
        const int64_t stop = from < to ? hr_word_of<W>(to - 1) + 1 : first;
        const int64_t base = hr_word_of<W>(row.start);
        if (first < stop) {
            port.read_request(first, stop - first);
            held_at = stop - 1;
        }
        for (int64_t n = 0; n <= row.words; n++) {
#pragma HLS pipeline II=1
            const hr_word<T, W> before = held;
            if (first <= base + n && base + n < stop) held = port.read();
            if (n) stream.write(hr_funnel(before, held, row.start & (W - 1)));
        }
    }
};

/* Byte enables spare what shares a word with either end of the row. */
template <class T, int W> struct hr_wide_writer {
    void move(hr_wide_port<T, W> &port, hr_stream<T, W> &stream, const hr_row row) {
#pragma HLS inline
        const int64_t first = hr_word_of<W>(row.start + row.from), base = hr_word_of<W>(row.start);
        const int64_t stop = row.from < row.to ? hr_word_of<W>(row.start + row.to - 1) + 1 : first;
        const int shift = row.start & (W - 1);
        hr_word<T, W> word = {};
        if (first < stop) port.write_request(first, stop - first);
        for (int64_t n = 0; n <= row.words; n++) {
#pragma HLS pipeline II=1
            const hr_word<T, W> before = word;
            if (n < row.words) word = stream.read();
            ap_int<sizeof(T) * W> enabled = 0;
            for (int byte = 0; byte < (int)sizeof(T) * W; byte++) {
#pragma HLS unroll
                const int64_t x = n * W + byte / (int)sizeof(T) - shift;
                enabled.set_bit(byte, row.from <= x && x < row.to);
            }
            if (first <= base + n && base + n < stop)
                port.write(hr_funnel(before, word, W - shift), enabled);
        }
        if (first < stop) port.write_response();
    }
};

/* For rows whose elements are not adjacent: one element a cycle. */
template <class T, int W> struct hr_strided_reader {
    void move(hr_pointer<T> port, hr_stream<T, W> &stream, const hr_row row) {
#pragma HLS inline
        hr_word<T, W> word = {};
        for (int64_t x = 0; x < row.words * W; x++) {
#pragma HLS pipeline II=1
            const int64_t address = row.start + x * row.stride;
            if (row.from <= x && x < row.to && row.low <= address && address < row.high)
                word.lane[x % W] = HR_READ(port[address]);
            if (x % W == W - 1) stream.write(word);
        }
    }
};

template <class T, int W> struct hr_strided_writer {
    void move(hr_pointer<T> port, hr_stream<T, W> &stream, const hr_row row) {
#pragma HLS inline
        hr_word<T, W> word = {};
        for (int64_t x = 0; x < row.words * W; x++) {
#pragma HLS pipeline II=1
            if (x % W == 0) word = stream.read();
            if (row.from <= x && x < row.to)
                HR_WRITE(port[row.start + x * row.stride], word.lane[x % W]);
        }
    }
};

/* For rows that repeat one element. */
template <class T, int W> struct hr_broadcast_reader {
    T held = 0;
    int64_t held_at = -1;

    void move(hr_pointer<T> port, hr_stream<T, W> &stream, const hr_row row) {
#pragma HLS inline
        if (row.from < row.to && row.low <= row.start && row.start < row.high &&
            row.start != held_at) {
            held = HR_READ(port[row.start]);
            held_at = row.start;
        }
        for (int64_t n = 0; n < row.words; n++) {
#pragma HLS pipeline II=1
            hr_word<T, W> word;
            for (int k = 0; k < W; k++) {
#pragma HLS unroll
                word.lane[k] = held;
            }
            stream.write(word);
        }
    }
};
