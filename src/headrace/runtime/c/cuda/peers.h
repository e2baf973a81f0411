/* Part of `runtime.c`: a launch that several devices divide.
 *
 * The call's own device takes the first part. Each of the others has a session for that launch, and
 * mirrors of the buffers, of which only what it needs is filled. The host parts the three phases by
 * waiting: all devices fetch, then all run, then the results come back. */

typedef struct hr_peer {
    session own;
    uint64_t mirrors[];
} peer;

static int ordinal_of(session *s, int part) { return (s->ordinal + part) % device_count; }

static peer *peer_of(hr_split *split, int part) { return split->peers[part]; }

/* Makes a part's session the call's, until `turn_back`. */
static session *turn_to(session *first, hr_split *split, int part) {
    if (!part || split->is_serial) return first;
    session *s = first->call->device = &peer_of(split, part)->own;
    s->has_failed = first->has_failed;
    enter(s);
    return s;
}

static bool turn_back(session *first, session *s) {
    if (s != first) first->has_failed = !leave(s), first->call->device = first;
    return !first->has_failed;
}

/* Opens one device's memory to another, the current one. Otherwise copies go through the host. */
static bool open_memory(session *s, int owner) {
    int handle, other, can;
    void *pool;
    if (!CHECKED(cuDeviceGet, &handle, s->ordinal) || !CHECKED(cuDeviceGet, &other, owner)
        || !CHECKED(cuDeviceCanAccessPeer, &can, handle, other))
        return false;
    int status = can ? cuCtxEnablePeerAccess(devices[owner].context, 0) : CU_TOO_MANY_PEERS;
    if (status == CU_TOO_MANY_PEERS) return true;
    cu_access access = {CU_ON_DEVICE, s->ordinal, CU_READ_WRITE}; /* A pool has rights of its own. */
    return (status == CU_PEER_ALREADY_ENABLED || succeeds(s, status, "cuCtxEnablePeerAccess"))
        && CHECKED(cuDeviceGetDefaultMemPool, &pool, other)
        && CHECKED(cuMemPoolSetAccess, pool, &access, 1);
}

static bool befriend(session *s, int other) {
    unsigned *known = &devices[s->ordinal].peers;
    pthread_mutex_lock(&lock);
    bool is_known = *known >> other & 1 || open_memory(s, other);
    *known |= (unsigned)is_known << other;
    pthread_mutex_unlock(&lock);
    return is_known;
}

static hr_portion *portions_of(hr_split *split, int part) { return split->portions + part * split->arrays; }

/* Where a part's device has this place of the host's. */
static uint64_t place_for(hr_split *split, int part, int array, const char *place) {
    hr_device_copy *t = portions_of(split, part)[array].owner->device_copy;
    bool is_mirrored = part && !split->is_serial;
    return (is_mirrored ? peer_of(split, part)->mirrors[array] + t->device % 64 : t->device)
        + (place - t->host);
}

static bool copy_rows(session *s, session *first, hr_split *split, int part, int array, bool is_back) {
    hr_portion portion = portions_of(split, part)[array];
    hr_range rows = is_back ? portion.written : portion.needed;
    if (rows.start == rows.stop) return true;
    uint64_t at[] = {place_for(split, part, array, rows.start), place_for(split, 0, array, rows.start)};
    void *in[] = {devices[s->ordinal].context, devices[first->ordinal].context};
    state.peer_bytes += rows.stop - rows.start;
    return CHECKED(cuMemcpyPeerAsync, at[is_back], in[is_back], at[!is_back], in[!is_back],
                   rows.stop - rows.start, NULL);
}

/* Only a call shows whether strides keep the rows of different parts apart. */
static bool writes_overlap(hr_split *split) {
    for (int a = 0; a < split->count * split->arrays; a++)
        for (int b = 0; b < a - a % split->arrays; b++) {
            hr_range x = split->portions[a].written, y = split->portions[b].written;
            if (x.start < y.stop && y.start < x.stop) return true;
        }
    return false;
}

static void drain_all(session *first, hr_split *split) {
    for (int k = 1; k < split->count && peer_of(split, k); k++) {
        session *s = turn_to(first, split, k);
        if (s->has_context) drain(s);
        turn_back(first, s);
    }
}

static bool scatter(hr_call *call, hr_split *split) {
    session *first = call->device;
    if (split->count > device_count) {
        char why[64];
        snprintf(why, sizeof why, "it asks for %d devices, but has %d", split->count, device_count);
        return fail(first, false, "MultiGPU", why);
    }
    if (!settle(call) || !drain(first)) return false;
    split->is_serial = writes_overlap(split);
    for (int k = 1; k < split->count && !split->is_serial; k++) {
        peer *p = split->peers[k] = calloc(1, sizeof *p + split->arrays * sizeof *p->mirrors);
        if (!p) return lacks_host_memory(first);
        p->own = (session){call, ordinal_of(first, k), first->site_for_errors};
        session *s = turn_to(first, split, k);
        bool is_fine = s->has_context && befriend(s, first->ordinal);
        for (int a = 0; is_fine && a < split->arrays; a++) {
            int64_t bytes = portions_of(split, k)[a].owner->device_copy->bytes + 64 + 4;
            is_fine = CHECKED(cuMemAllocAsync, &p->mirrors[a], bytes, NULL)
                && copy_rows(s, first, split, k, a, false);
        }
        if (!turn_back(first, s) || !befriend(first, s->ordinal)) return false;
    }
    drain_all(first, split);
    return !first->has_failed;
}

static void *in_part(hr_split *split, int part, int array, const void *place) {
    return (void *)place_for(split, part, array, place);
}

static bool launch_part(hr_call *call, hr_split *split, int part, hr_module *module, int number,
                        hr_extent e, void **parameters) {
    session *first = call->device, *s = turn_to(first, split, part);
    if (s->has_context) launch(call, module, number, e, parameters);
    return turn_back(first, s);
}

/* NCCL */

static bool nccl_succeeds(session *s, nccl_functions *nccl, int status, const char *function) {
    return !status || fail(s, false, function, nccl->ncclGetErrorString(status));
}
#define NCCL_CHECKED(function, ...) nccl_succeeds(s, &nccl, nccl.function(__VA_ARGS__), #function)

/* Combines all devices' copies of an array into the first's. */
static bool reduce(session *s, hr_split *split, int array) {
    static void *all_ranks[HR_MOST_DEVICES][HR_MOST_DEVICES + 1][HR_MOST_DEVICES];
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* One thread at a time may use them. */
    static _Thread_local nccl_functions nccl;
#define NCCL_RESOLVE(result, name, ...) \
    if (!nccl.name && !(nccl.name = resolve(#name))) \
        return fail(s, false, "NCCL", "it was not found; install headrace[cuda]");
    NCCL_FUNCTIONS(NCCL_RESOLVE)
    hr_portion portion = split->portions[array];
    size_t count = (portion.needed.stop - portion.needed.start) / nccl_sizes[portion.nccl_type];
    if (!count) return true;
    void **ranks = all_ranks[s->ordinal][split->count];
    int ordinals[HR_MOST_DEVICES];
    for (int k = 0; k < split->count; k++) ordinals[k] = ordinal_of(s, k);
    pthread_mutex_lock(&turn);
    if (!*ranks && !NCCL_CHECKED(ncclCommInitAll, ranks, split->count, ordinals)) *ranks = NULL;
    if (*ranks && NCCL_CHECKED(ncclGroupStart)) {
        for (int k = 0; k < split->count && !s->has_failed; k++) {
            void *own = in_part(split, k, array, portion.needed.start);
            NCCL_CHECKED(ncclReduce, own, own, count, portion.nccl_type, portion.nccl_op, 0, ranks[k], NULL);
        }
        NCCL_CHECKED(ncclGroupEnd);
    }
    pthread_mutex_unlock(&turn);
    state.collectives++;
    return !s->has_failed;
}

/* It follows every `scatter`, even one that failed. The first part that fails a check ends the call. */
static bool gather(hr_call *call, hr_split *split) {
    session *first = call->device;
    for (int a = 0; a < split->arrays && split->count > 1 && !split->is_serial; a++)
        if (!call->failed && split->portions[a].is_reduced) reduce(first, split, a);
    bool has_run = !call->failed;
    if (has_run && peer_of(split, 1)) drain(first);
    if (!call->failed) settle(call);
    for (int k = 1; k < split->count && peer_of(split, k); k++) {
        session *s = turn_to(first, split, k);
        if (s->has_context) {
            for (int a = 0; a < split->arrays && has_run; a++) copy_rows(s, first, split, k, a, true);
            if (!call->failed) settle(call);
            for (int a = 0; a < split->arrays; a++)
                if (peer_of(split, k)->mirrors[a]) CHECKED(cuMemFreeAsync, peer_of(split, k)->mirrors[a], NULL);
            release(s);
        }
        turn_back(first, s);
        free(peer_of(split, k));
    }
    return !call->failed;
}

static int all_devices(void) { return device_count; }
