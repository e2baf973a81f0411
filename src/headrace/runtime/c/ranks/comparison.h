/* Part of `runtime.c`: checks that arrays which every rank holds whole are alike on all.
 *
 * The ranks compare a checksum of each. Where one differs, the program marks what it will do to each
 * element, and the ranks compare again, without those whose values cannot matter. */

enum { LANES = 8, CHUNK_BYTES = 4096, MOST_PARTS = 64, LEAST_BYTES_TO_DIVIDE = 1 << 20 };

/* Of a stream of bytes. Each step can be undone, so a difference in one word always shows. */
typedef struct {
    uint64_t lanes[LANES];
    int64_t held;
    char chunk[CHUNK_BYTES];
} checksum;

static uint64_t stirred(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static void absorb(checksum *sum, const char *data, int64_t bytes) {
    uint64_t lanes[LANES], word;
    memcpy(lanes, sum->lanes, sizeof lanes);
    for (const char *end = data + bytes; data < end;) {
#pragma GCC unroll 8
        for (int k = 0; k < LANES; k++, data += sizeof word)
            memcpy(&word, data, sizeof word), lanes[k] = stirred(lanes[k], word);
    }
    memcpy(sum->lanes, lanes, sizeof lanes);
}

static inline void append(checksum *sum, const char *data, int64_t bytes) {
    while (sum->held + bytes >= CHUNK_BYTES) {
        int64_t taken = CHUNK_BYTES - sum->held;
        if (sum->held) memcpy(sum->chunk + sum->held, data, taken);
        absorb(sum, sum->held ? sum->chunk : data, CHUNK_BYTES);
        data += taken, bytes -= taken, sum->held = 0;
    }
    memcpy(sum->chunk + sum->held, data, bytes);
    sum->held += bytes;
}

static uint64_t finished(checksum *sum) {
    int64_t padding = -sum->held & (sizeof sum->lanes - 1);
    memset(sum->chunk + sum->held, 0, padding);
    absorb(sum, sum->chunk, sum->held + padding);
    uint64_t hash = sum->held;
    for (int k = 0; k < LANES; k++) hash = stirred(hash, sum->lanes[k]);
    return hash;
}

static bool matters(uint8_t uses) { return uses & HR_IS_READ || (uses & (HR_IS_SHARED | HR_IS_SET)) == HR_IS_SHARED; }

/* Copies side by side those of `count` elements that matter, and gives their number. */
static inline int64_t packed(char *to, const hr_compared *a, int64_t at, int64_t stride, int64_t count, int size) {
    const char *data = a->data;
    const uint8_t *uses = a->uses;
    int64_t kept = 0, low = a->low;
    for (; count--; at += stride) {
        memcpy(to + kept * size, data + at * size, size);
        kept += !uses || matters(uses[at - low]);
    }
    return kept;
}

static void append_row(checksum *sum, const hr_compared *a, int64_t at, int64_t stride, int64_t count) {
    char row[CHUNK_BYTES];
    for (int64_t size = a->item_size, step; (step = least(count, CHUNK_BYTES / size)) > 0; count -= step) {
        int64_t bytes = size * (size == 8   ? packed(row, a, at, stride, step, 8) /* A known size needs no call. */
                                : size == 4 ? packed(row, a, at, stride, step, 4)
                                : size == 1 ? packed(row, a, at, stride, step, 1)
                                            : packed(row, a, at, stride, step, size));
        for (int64_t k = 0; a->is_long_double && k < bytes; k += sizeof(long double))
            memset(row + k + HR_LONG_DOUBLE_BYTES, 0, sizeof(long double) - HR_LONG_DOUBLE_BYTES);
        append(sum, row, bytes);
        at += step * stride;
    }
}

/* Appends `count` slices along axis `d`, the first at the offset `at`. Strides do not show in the
 * sum. From the axis `dense` on, the elements lie side by side and all their bytes count. */
static void append_slices(checksum *sum, const hr_compared *a, int dense, int d, int64_t at, int64_t count) {
    if (d >= dense) {
        for (int e = d + 1; e < a->rank; e++) count *= a->shape[e];
        append(sum, (const char *)a->data + at * a->item_size, count * a->item_size);
    } else if (d + 1 < a->rank) {
        for (; count--; at += a->strides[d]) append_slices(sum, a, dense, d + 1, at, a->shape[d + 1]);
    } else {
        append_row(sum, a, at, a->strides[d], count);
    }
}

typedef struct {
    const hr_compared *array;
    int dense;
    int64_t parts;
    uint64_t sums[MOST_PARTS];
} divided_checksum;

static void sum_part(hr_call *call, int64_t part, void *const *given) {
    divided_checksum *whole = given[0];
    const hr_compared *a = whole->array;
    checksum sum;
    memset(&sum, 0, offsetof(checksum, chunk));
    int64_t start = a->shape[0] * part / whole->parts, stop = a->shape[0] * (part + 1) / whole->parts;
    append_slices(&sum, a, whole->dense, 0, a->first + start * a->strides[0], stop - start);
    whole->sums[part] = finished(&sum);
}

static int64_t checksum_of(hr_call *call, const hr_compared *a) {
    int64_t size = 1;
    int dense = a->rank;
    for (int d = a->rank; d--; size *= most(a->shape[d], 0))
        if (dense == d + 1 && (a->strides[d] == size || a->shape[d] == 1) && !a->uses && !a->is_long_double) dense = d;
    if (!size) return 0;
    int64_t rows = a->shape[0], parts = size * a->item_size < LEAST_BYTES_TO_DIVIDE ? 1 : least(rows, MOST_PARTS);
    divided_checksum whole = {a, dense, parts};
    hr_run_parts(call, (hr_parts){sum_part, (void *[]){&whole}, parts});
    uint64_t hash = 0;
    for (int64_t part = 0; part < parts; part++) hash = stirred(hash, whole.sums[part]);
    return hash;
}

/* Of the arrays that may differ, finds those that do. */
static bool find_differences(hr_call *call, hr_compared *arrays, int count) {
    team *t = call->ranks->team;
    int64_t found[count][2];
    bool is_needed = false;
    for (int k = 0; k < count; k++) {
        hr_compared *a = &arrays[k];
        a->checksum = a->differs ? checksum_of(call, a) : 0;
        found[k][0] = a->checksum, found[k][1] = ~a->checksum, is_needed |= a->differs;
    }
    if (!is_needed) return true;
    if (!hr_ranks_agree(t, count) || !COLLECTIVE(MPI_Iallreduce, mpi.in_place, found, 2 * count, mpi.int64, mpi.max))
        return fail(call);
    for (int k = 0; k < count; k++) arrays[k].differs = found[k][0] != ~found[k][1];
    return true;
}

static bool compare(hr_call *call, hr_compared *arrays, int count) {
    const session *s = call->ranks;
    for (hr_compared *a = arrays; a < arrays + count; a++) {
        a->differs = true;
        for (int k = 0; k < s->resident_count; k++) a->differs &= s->residents[k].data != a->data;
    }
    if (!find_differences(call, arrays, count)) return false;
    for (hr_compared *a = arrays; a < arrays + count; a++) {
        if (!a->differs) continue;
        a->low = a->high = a->first;
        for (int d = 0; d < a->rank; d++) *(a->strides[d] < 0 ? &a->low : &a->high) += (a->shape[d] - 1) * a->strides[d];
        a->uses = needed(calloc(a->high - a->low + 1, 1));
    }
    return true;
}

/* The window may reach past the array, since the program has not checked its indices yet. */
static void mark(hr_compared *a, int use, int64_t first, int rank, const int64_t *shape, const int64_t *strides) {
    if (shape[0] <= 0) return;
    int64_t start = 0, stop = strides[0] ? shape[0] : 1, step = strides[0];
    if (rank > 1) {
        for (; start < stop; start++) mark(a, use, first + start * step, rank - 1, shape + 1, strides + 1);
        return;
    }
    if (step < 0) first += (stop - 1) * step, step = -step;
    step = most(step, 1);
    if (first < a->low) start = (a->low - first + step - 1) / step;
    stop = first > a->high ? 0 : least(stop, (a->high - first) / step + 1);
    uint8_t *uses = a->uses;
    for (first -= a->low; start < stop; start++) uses[first + start * step] |= uses[first + start * step] & HR_IS_SET ? 0 : use;
}

static bool require_alike(hr_call *call, hr_compared *arrays, int count, const char *advice) {
    team *t = call->ranks->team;
    bool is_compared = find_differences(call, arrays, count);
    hr_compared *a = arrays;
    for (int k = 0; k < count; k++) free(arrays[k].uses);
    if (!is_compared) return false;
    while (a < arrays + count && !a->differs) a++;
    if (a == arrays + count) return true;
    int64_t sums[t->size];
    if (!COLLECTIVE(MPI_Iallgather, &a->checksum, 1, mpi.int64, sums, 1, mpi.int64)) return fail(call);
    int other = 1;
    while (sums[other] == sums[0]) other++;
    return REFUSE(call, MISUSED, "the ranks disagree: %.100s differs between rank 0 and rank %d. %s", a->name, other, advice);
}
