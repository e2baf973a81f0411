/* What a compiled program and its caller share. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HR_MAX_RANK = 16, HR_NO_MEMORY = -1, HR_INTERRUPTED = -2 };

/* Counted memory: the program's own, or that of the caller's `object`, which is not counted. */
typedef struct {
    int64_t references, bytes, capacity;
    void *data, *object;
    struct hr_device_copy *device_copy; /* Its memory on a device, if the program uses one. */
    bool lock; /* Of a stream, whose elements are its first `bytes`. */
    bool is_mapped; /* Only address space was reserved for it. */
} hr_buffer;

int munmap(void *, size_t);
static inline void hr_free_memory(hr_buffer *buffer) {
    if (buffer->is_mapped) munmap(buffer->data, buffer->capacity);
    else __builtin_free(buffer->data);
    __builtin_free(buffer);
}

/* An array, or with no `data` a scalar. Strides count elements. */
typedef struct {
    int type_number, item_size, rank;
    hr_buffer *owner;
    void *data;
    _Alignas(16) char scalar[32];
    int64_t shape[HR_MAX_RANK], strides[HR_MAX_RANK];
} hr_value;

/* One call. It ends at a numbered site, a return or a failed check, which fills `results`. */
typedef struct hr_call {
    int site;
    hr_value *results;
    bool failed, overflow, one_thread, lock;
    int64_t failed_part;
    bool (*should_stop)(struct hr_call *);
    bool (*call_back)(struct hr_call *, int site, hr_value *);
    void *const *links; /* What the variants of a program share; see `state.py`. */
    struct hr_session *device;
    struct hr_rank_session *ranks; /* It and the next three are set if the call runs under MPI. */
    int rank, threads, keeps_results;
} hr_call;
