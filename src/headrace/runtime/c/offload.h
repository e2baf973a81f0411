/* Support for generated programs that launch kernels. */
#include "cuda/runtime.h"

const hr_runtime *hr_cuda;

#define HR_ON_FREE(buffer) if ((buffer)->device_copy) hr_cuda->forget(buffer)
#define HR_ON_REUSE(buffer) \
    if ((buffer)->device_copy) \
        (buffer)->device_copy->on_host = true, (buffer)->device_copy->on_device = false

/* The place on the device that stands for this one on the host. */
static inline void *hr_on_device(const hr_buffer *owner, const void *place) {
    return (void *)(owner->device_copy->device + ((const char *)place - owner->device_copy->host));
}

typedef struct {
    int64_t part, start, stop;
} hr_piece;

/* One of `count` parts of a range, whose lengths differ by at most one. */
static inline hr_piece hr_divide(int64_t start, int64_t stop, int part, int count) {
    int64_t length = stop > start ? stop - start : 0, each = length / count, rest = length % count;
    start += part * each + (part < rest ? part : rest);
    return (hr_piece){part, start, start + each + (part < rest)};
}
