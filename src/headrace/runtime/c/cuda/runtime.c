/* Memory, launches and errors for programs that use a CUDA device; built once per installation.
 *
 * All work goes to the legacy default stream of a device's primary context, which other libraries
 * share and order themselves against. A call ends with that stream drained. */
#include "runtime.h"
#include "driver.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    void *context, *blas;
    int processors;
    unsigned peers; /* A bit for each device whose memory it has asked to reach. */
} device;

typedef struct hr_session {
    hr_call *call;
    int ordinal, site_for_errors;
    hr_device_copy *device_copies, *arguments;
    uint64_t status, scratch;
    int64_t scratch_bytes;
    unsigned launches;
    bool has_context, keeps_results, awaits_checks, has_failed;
} session;

static void *(*resolve)(const char *name);
static device devices[HR_MOST_DEVICES];
static int device_count;
static hr_device_copy *residents;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Python reads and sets these through `hr_cuda_state`. */
typedef struct {
    int64_t copies_in, copies_out, launches, waits, peer_bytes, collectives;
    int ordinal, keeps_results, lacks_memory;
    char message[512];
} thread_state;
static _Thread_local thread_state state;
thread_state *hr_cuda_state(void) { return &state; }

/* Errors */

static bool fail(session *s, bool lacks_memory, const char *what, const char *why) {
    if (s->has_failed) return false;
    snprintf(state.message, sizeof state.message, "%s: %s", what, why);
    state.lacks_memory = lacks_memory;
    s->has_failed = true;
    if (s->call) s->call->failed = true, s->call->site = s->site_for_errors;
    return false;
}

static bool succeeds(session *s, int status, const char *function) {
    if (!status) return true;
    const char *name = NULL, *text = NULL;
    char why[384];
    if (cuGetErrorName(status, &name) || cuGetErrorString(status, &text)) name = text = "unknown";
    snprintf(why, sizeof why, "%s (%s, %d)", text, name, status);
    return fail(s, status == CU_OUT_OF_MEMORY, function, why);
}
#define CHECKED(function, ...) succeeds(s, function(__VA_ARGS__), #function)

static bool lacks_host_memory(session *s) { return fail(s, true, "malloc", "out of host memory"); }

/* Devices */

void hr_cuda_open(void *(*find)(const char *), int count) {
    resolve = find, device_count = count;
#define CU_RESOLVE(name, ...) name = find(#name);
    CU_FUNCTIONS(CU_RESOLVE)
}

static bool prepare(session *s, device *d) {
    int handle;
    void *pool;
    uint64_t all = UINT64_MAX; /* Freed memory is kept, or each call would map it anew. */
    return CHECKED(cuDeviceGet, &handle, s->ordinal)
        && CHECKED(cuDeviceGetAttribute, &d->processors, CU_MULTIPROCESSOR_COUNT, handle)
        && CHECKED(cuDeviceGetDefaultMemPool, &pool, handle)
        && CHECKED(cuMemPoolSetAttribute, pool, CU_POOL_RELEASE_THRESHOLD, &all)
        && CHECKED(cuDevicePrimaryCtxRetain, &d->context, handle);
}

static bool enter(session *s) {
    device *d = &devices[s->ordinal];
    pthread_mutex_lock(&lock);
    bool is_ready = d->context || prepare(s, d);
    pthread_mutex_unlock(&lock);
    return s->has_context = is_ready && CHECKED(cuCtxPushCurrent_v2, d->context);
}

static bool leave(session *s) {
    if (s->has_context) CHECKED(cuCtxPopCurrent_v2, &(void *){NULL});
    return !s->has_failed;
}

static bool drain(session *s) {
    state.waits++;
    return CHECKED(cuStreamSynchronize, NULL);
}

#include "device_copies.h"

/* Calls */

/* Waits for the kernels whose checks are outstanding, and ends the call if one has failed. */
static bool settle(hr_call *call) {
    session *s = call->device;
    hr_status status;
    if (!s->awaits_checks) return true;
    s->awaits_checks = false;
    if (!CHECKED(cuMemcpyDtoHAsync_v2, &status, s->status, sizeof status, NULL) || !drain(s))
        return false;
    call->overflow |= status.overflow;
    if (!status.failed_launch) return !status.overflow || !(call->failed = true);
    for (int k = 0; k < status.count; k++) {
        call->results[k] = (hr_value){.type_number = status.type_numbers[k]};
        memcpy(call->results[k].scalar, status.values[k], sizeof status.values[k]);
    }
    call->failed = true;
    call->site = status.site;
    return false;
}

static bool begin(hr_call *call, const hr_value *arguments, int count, int site_for_errors) {
    session *s = call->device = malloc(sizeof *s);
    if (!s) return call->failed = true, call->site = HR_NO_MEMORY, false;
    *s = (session){call, state.ordinal, site_for_errors, .keeps_results = state.keeps_results};
    state.keeps_results = false; /* Not for the calls that a callback makes. */
    return pair_arguments(s, arguments, count) && enter(s);
}

static void release(session *s) {
    if (s->status) CHECKED(cuMemFreeAsync, s->status, NULL);
    if (s->scratch) CHECKED(cuMemFreeAsync, s->scratch, NULL);
    if (s->has_context) drain(s);
}

static void end(hr_call *call) {
    session *s = call->device;
    if (!s) return;
    if (s->has_context && !s->has_failed) {
        settle(call);
        for (hr_device_copy *t = s->arguments; t; t = t->next)
            if (!t->is_abandoned) bring_to_host(s, t);
    }
    while (s->device_copies) destroy(s, s->device_copies);
    while (s->arguments) destroy(s, s->arguments);
    release(s);
    leave(s);
    free(s);
}

static bool clear(hr_call *call, hr_buffer *buffer) {
    hr_device_copy *t = device_copy_of(call->device, buffer);
    if (t) t->on_host = t->on_device = t->is_written = false;
    return t;
}

/* A resident is copied only when Python asks, and may hold more than this argument. */
static void exclude(hr_buffer *buffer, bool is_inward) {
    hr_device_copy *t = buffer->device_copy;
    if (!t || t->is_resident) return;
    if (is_inward) t->on_host = false;
    else t->is_abandoned = true;
}

static bool to_host(hr_call *call, hr_buffer *buffer, enum hr_use use) {
    session *s = call->device;
    hr_device_copy *t = buffer ? buffer->device_copy : NULL;
    if (!t) return true;
    /* Kernels do nothing after a failed check. Nor may the host, to what the caller will see. */
    if ((t->is_written || (use == HR_WRITE && buffer->object)) && !settle(call)) return false;
    if (use == HR_RETURN && buffer->object) return true;
    if (use == HR_RETURN && s->keeps_results && t->on_device) return keep(t, buffer), true;
    if (!bring_to_host(s, t)) return false;
    t->on_host = true;
    t->on_device &= use != HR_WRITE;
    return true;
}

/* With HR_OVERWRITE, the kernel sets `bytes` of the buffer and reads none. */
static bool to_device(hr_call *call, hr_buffer *buffer, enum hr_use use, int64_t bytes) {
    session *s = call->device;
    hr_device_copy *t = device_copy_of(s, buffer);
    if (!t) return false;
    if (use == HR_OVERWRITE && bytes == t->bytes && !t->on_device) {
        if (buffer->object && !settle(call)) return false; /* The kernel must be sure to run. */
        t->on_host = false;
    }
    if (!bring_to_device(s, t)) return false;
    if (use != HR_READ) t->on_host = false, t->is_written = true;
    return true;
}

/* The pool that frees a buffer knows no call. A failure is sticky, so a later call reports it. */
static void forget(hr_buffer *buffer) {
    if (!buffer->device_copy->is_resident) destroy(&(session){0}, buffer->device_copy);
    buffer->device_copy = NULL;
}

#include "launches.h"
#include "peers.h"

const hr_runtime hr_cuda_runtime = {
    begin, end, clear, to_host, to_device, settle, launch, gemm, forget,
    exclude, all_devices, scatter, in_part, launch_part, gather};
