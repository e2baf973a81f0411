/* Several callers hand the pool jobs of all sizes at once. It is built with ThreadSanitizer. */
#define _GNU_SOURCE
#include "pool.h"
#include "program.h"
#include <stdio.h>
#include <stdlib.h>

enum { CALLERS = 3, JOBS = 150, MOST_PARTS = 300, FIRST_FAILURE = 5 };
static hr_pool_settings settings;

static bool never(hr_call *call, int patience) { return false; }

static void nothing(hr_call *call, int64_t part, void *const *given) {}

/* The counts are plain memory, so a missing order between threads is a race. */
static void count(hr_call *call, int64_t part, void *const *given) {
    ((int *)given[0])[part]++;
    if (part % 97 == 96) nanosleep(&(struct timespec){0, 500000}, NULL); /* Its caller sleeps. */
    hr_run_parts(call, (hr_parts){nothing, NULL, 3});
    if (hr_should_stop(call, part, 0)) return;
    if (part >= FIRST_FAILURE && part % 2) hr_fail(call, part, part, 0, NULL);
}

static void *be_caller(void *seed) {
    unsigned state = (uintptr_t)seed;
    for (int k = 0; k < JOBS; k++) {
        hr_call call = {.threads = settings.count, .run_parts = hr_run_in_pool, .should_stop = never};
        int counts[MOST_PARTS] = {0}, parts = rand_r(&state) % (k % 2 ? 9 : MOST_PARTS);
        hr_run_parts(&call, (hr_parts){count, (void *[]){counts}, parts, k % 3 == 0});
        for (int part = 0; part < MOST_PARTS; part++)
            if (counts[part] != (part < parts)) exit(2);
        if (call.failed != (parts > FIRST_FAILURE) || call.site != call.failed * FIRST_FAILURE) exit(3);
        if (k % 16 == 0) nanosleep(&(struct timespec){0, 1000000}, NULL); /* The workers sleep. */
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t callers[CALLERS];
    settings.count = atoi(arguments[1]), settings.spin_time = atoi(arguments[2]);
    pool_settings = &settings;
    for (intptr_t k = 0; k < CALLERS; k++) pthread_create(&callers[k], NULL, be_caller, (void *)k);
    for (int k = 0; k < CALLERS; k++) pthread_join(callers[k], NULL);
    printf("%d workers\n", LOAD(worker_end) - 1);
}
