/* Gives a call three threads of the pool, as `binder.c` would. */
#define _GNU_SOURCE
#include "pool.h"

void use_pool(hr_call *call) {
    static hr_pool_settings settings = {.count = 3};
    pool_settings = &settings;
    call->threads = settings.count;
    call->run_parts = hr_run_in_pool;
}
