/* Copies between the host and an FPGA. A stretch of the host's memory that a kernel has used has a
 * device copy until the call ends, and moves only when the other side needs it. Device copies go by
 * address, so that views, references and overlapping arguments find the same one. */
#pragma once
#include "call.h"
#include "hls/device.h"

typedef struct hr_device_copy {
    struct hr_device_copy *next;
    char *start, *stop;
    void *buffer;
    int bank, item_size;
    bool is_stale, is_newer; /* Than the host's memory. */
    hr_traffic *traffic;
} hr_device_copy;

typedef struct hr_session {
    hr_call *call;
    hr_traffic *traffic;
    int counters, site_for_errors;
    struct hr_session *outer;
    hr_device_copy *copies;
    const char *error;
} hr_session;

typedef enum { HR_READS, HR_UPDATES, HR_OVERWRITES } hr_use;

/* An array of a kernel. Its elements lie from `low` to `high`, counted from `first`. */
typedef struct {
    void *first;
    int64_t low, high;
    int item_size, bank, port, counter;
    hr_use use;
    int64_t at; /* Where a launch has put `first`, in elements of the buffer. */
} hr_array;

/* Told, when a call ends, what has moved, and what has failed if anything has. */
void (*hr_report)(const hr_traffic *traffic, int count, const char *error);
static _Thread_local hr_session *hr_current;

/* A buffer keeps the alignment of the host's elements. */
static inline int64_t hr_lead(const hr_device_copy *copy) { return (uintptr_t)copy->start % 8; }

static inline bool hr_meets(const hr_device_copy *copy, const char *start, const char *stop) {
    return copy->start < stop && start < copy->stop;
}

static inline void hr_unlink(hr_device_copy **link) {
    hr_device_copy *copy = *link;
    *link = copy->next;
    hr_device_free(copy->buffer);
    __builtin_free(copy);
}

static void hr_discard(const hr_buffer *memory) {
    if (!hr_current) return;
    const char *start = memory->data, *stop = start + memory->capacity;
    for (hr_device_copy **link = &hr_current->copies; *link;) {
        if (hr_meets(*link, start, stop)) hr_unlink(link);
        else link = &(*link)->next;
    }
}

#define HR_ON_REUSE(buffer) hr_discard(buffer)
#define HR_ON_FREE(buffer) hr_discard(buffer)

static void hr_fail(hr_call *, int64_t, int, int, const hr_value *);

static bool hr_succeeds(hr_call *call, const char *error) {
    if (error && !call->device->error) call->device->error = error;
    if (error) hr_fail(call, 0, call->device->site_for_errors, 0, NULL);
    return !error;
}

static bool hr_copy_out(hr_call *call, hr_device_copy *copy) {
    const int64_t bytes = copy->stop - copy->start;
    if (!copy->is_newer || !bytes) return true;
    copy->is_newer = false;
    copy->traffic->copied_out += bytes / copy->item_size;
    return hr_succeeds(call, hr_device_read(copy->buffer, hr_lead(copy), copy->start, bytes));
}

/* Before the host uses this memory, or with no `start`, any. */
static bool hr_to_host(hr_call *call, const void *start, const void *stop, bool writes) {
    for (hr_device_copy *copy = call->device->copies; copy; copy = copy->next) {
        if (start && !hr_meets(copy, start, stop)) continue;
        if (!hr_copy_out(call, copy)) return false;
        copy->is_stale |= writes;
    }
    return true;
}

/* What another bank has changed comes by way of the host. */
static bool hr_copy_in(hr_call *call, hr_device_copy *copy, bool needs_contents) {
    const int64_t bytes = copy->stop - copy->start;
    if (!copy->is_stale || !bytes) return true;
    if (!hr_to_host(call, copy->start, copy->stop, false)) return false;
    copy->is_stale = false;
    if (!needs_contents) return true;
    copy->traffic->copied_in += bytes / copy->item_size;
    return hr_succeeds(call, hr_device_write(copy->buffer, hr_lead(copy), copy->start, bytes));
}

static bool hr_will_change(hr_call *call, hr_device_copy *copy) {
    copy->is_newer = true;
    for (hr_device_copy *other = call->device->copies; other; other = other->next) {
        if (other->bank == copy->bank || !hr_meets(other, copy->start, copy->stop)) continue;
        if (other->is_newer) return hr_succeeds(call, "a kernel writes to one array in two banks");
        other->is_stale = true;
    }
    return true;
}

/* The device copy that holds an array. A new one replaces all that it overlaps in its bank. */
static hr_device_copy *hr_device_copy_of(hr_call *call, const hr_array *array, const char *kernel) {
    char *start = (char *)array->first + array->low * array->item_size;
    char *stop = (char *)array->first + array->high * array->item_size;
    for (hr_device_copy **link = &call->device->copies; *link;) {
        hr_device_copy *old = *link;
        if (old->start <= start && stop <= old->stop && old->bank == array->bank) return old;
        if (start == stop || old->bank != array->bank || !hr_meets(old, start, stop)) {
            link = &old->next;
            continue;
        }
        if (!hr_copy_out(call, old)) return NULL;
        if (old->start < start) start = old->start;
        if (old->stop > stop) stop = old->stop;
        hr_unlink(link);
    }
    hr_device_copy *copy = __builtin_malloc(sizeof *copy);
    if (!hr_succeeds(call, copy ? NULL : "the host is out of memory")) return NULL;
    *copy = (hr_device_copy){call->device->copies, start, stop, NULL, array->bank, array->item_size,
                      true, false, &call->device->traffic[array->counter]};
    const int64_t bytes = ((stop - start + hr_lead(copy)) / HR_WIDEST_WORD + 1) * HR_WIDEST_WORD;
    if (hr_succeeds(call, hr_device_allocate(&copy->buffer, bytes, kernel, array->port)))
        return call->device->copies = copy;
    __builtin_free(copy);
    return NULL;
}

/* Runs a kernel. Its first arguments are ports, and `ports` has the number of each one's array. */
static bool hr_launch(hr_call *call, const char *kernel, hr_array *arrays, int array_count,
                      const int *ports, int port_count, hr_argument *arguments, int count) {
    for (int k = 0; k < array_count; k++) /* A later one may join the copies of earlier ones. */
        if (!hr_device_copy_of(call, &arrays[k], kernel)) return false;
    for (int k = 0; k < array_count; k++) {
        hr_array *array = &arrays[k];
        hr_device_copy *copy = hr_device_copy_of(call, array, kernel);
        if (!copy) return false;
        const int64_t size = array->item_size, bytes = (array->high - array->low) * size;
        const bool fills = array->use == HR_OVERWRITES && bytes == copy->stop - copy->start;
        if (!hr_copy_in(call, copy, !fills)) return false;
        array->at = ((char *)array->first - copy->start + hr_lead(copy)) / size;
        const int64_t low = (array->at + array->low) * size;
        for (int port = 0; port < port_count; port++)
            if (ports[port] == k)
                arguments[port] = (hr_argument){copy->buffer, low, low + bytes, size,
                                                &call->device->traffic[array->counter]};
    }
    for (hr_array *array = arrays; array < arrays + array_count; array++)
        if (array->use != HR_READS && array->low < array->high &&
            !hr_will_change(call, hr_device_copy_of(call, array, kernel)))
            return false;
    return hr_succeeds(call, hr_device_run(kernel, arguments, count));
}

static inline void hr_begin(hr_session *session) {
    session->outer = hr_current;
    session->call->device = hr_current = session;
}

/* What still has a device copy outlives the call. */
static inline void hr_end(hr_session *session) {
    for (; session->copies; hr_unlink(&session->copies))
        if (!session->error) hr_copy_out(session->call, session->copies);
    hr_current = session->outer;
    if (hr_report) hr_report(session->traffic, session->counters, session->error);
}
