/* Part of `runtime.c`: the shapes of launches, and matrix products. */

enum { WARP = 32, THREADS_PER_PROCESSOR = 2048, TALLEST_GRID = 65535, MOST_SCRATCH = 1 << 28 };
enum { MOST_SHARED = (48 << 10) - HR_SHARED_BYTES, SHARED_PER_THREAD = 192 };

typedef struct {
    int64_t blocks_x, blocks_y, x, y;
} shape;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t pieces(int64_t count, int64_t size) { return count <= size ? 1 : (count - 1) / size + 1; }

static int64_t power_of_two(int64_t count, int64_t most) {
    int64_t power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

static shape shape_for(const hr_kernel *kernel, hr_extent e, int64_t processors) {
    if (kernel->layout == HR_GRID)
        return (shape){least(pieces(e.columns, HR_GRID_BLOCK), processors), 1, HR_GRID_BLOCK, 1};
    int64_t resident = processors * THREADS_PER_PROCESSOR;
    int64_t x = power_of_two(e.columns, HR_BLOCK), y, across = 1;
    if (kernel->layout == HR_FLAT) {
        /* Narrower blocks waste fewer threads on a row's end, and share more of a stencil. */
        while (e.rows > 1 && x > WARP && (x > 128 || 8 * (-e.columns & (x - 1)) > e.columns)) x /= 2;
        y = power_of_two(e.rows, HR_BLOCK / x);
        across = pieces(e.columns, x);
    } else {
        /* Given enough rows, each lane takes several columns, and a team waits less. */
        while (x > WARP && e.rows >= resident / x && e.columns < 32 * x
               && e.team_bytes <= x / 2 * SHARED_PER_THREAD)
            x /= 2;
        y = x > WARP ? 1 : power_of_two(pieces(e.rows, 2 * processors), HR_BLOCK / x);
        while (x * y > WARP && y > 1 && y * e.team_bytes > MOST_SHARED) y /= 2;
    }
    if (x * y < WARP) y = WARP / x;
    /* Each block of a reduction ends with atomics, so those have only as many as run at once. */
    int64_t most = resident / (x * y) * (kernel->reduces || e.team_bytes || e.thread_bytes ? 1 : 32);
    most = least(most, MOST_SCRATCH / (y * (e.team_bytes + x * e.thread_bytes) + 1) + 1);
    across = least(across, most);
    return (shape){across, least(least(pieces(e.rows, y), most / across), TALLEST_GRID), x, y};
}

static bool load(session *s, hr_module *module, hr_kernel *kernel) {
    void **loaded = &module->loaded[s->ordinal], **function = &kernel->functions[s->ordinal];
    pthread_mutex_lock(&lock);
    bool is_loaded = (*loaded || CHECKED(cuModuleLoadData, loaded, module->image))
        && (*function || CHECKED(cuModuleGetFunction, function, *loaded, kernel->name));
    pthread_mutex_unlock(&lock);
    return is_loaded;
}

static bool provide(session *s, const hr_kernel *kernel, int64_t scratch_bytes) {
    if (!s->status && (kernel->can_fail || kernel->layout == HR_GRID))
        if (!CHECKED(cuMemAllocAsync, &s->status, sizeof(hr_status), NULL)
            || !CHECKED(cuMemsetD8Async, s->status, 0, sizeof(hr_status), NULL))
            return false;
    if (scratch_bytes <= s->scratch_bytes) return true;
    if (s->scratch && !CHECKED(cuMemFreeAsync, s->scratch, NULL)) return false;
    s->scratch = 0, s->scratch_bytes = scratch_bytes;
    return CHECKED(cuMemAllocAsync, &s->scratch, scratch_bytes, NULL);
}

/* `parameters[0]` is left for the `hr_launch`. */
static bool launch(hr_call *call, hr_module *module, int number, hr_extent e, void **parameters) {
    session *s = call->device;
    hr_kernel *kernel = &module->kernels[number];
    if (e.rows <= 0 || (e.columns <= 0 && kernel->layout == HR_FLAT)) return true;
    if ((double)e.team_bytes + e.thread_bytes > 1e12)
        return fail(s, true, kernel->name, "its temporary arrays are too large");
    shape g = shape_for(kernel, e, devices[s->ordinal].processors);
    int64_t teams = g.blocks_y * g.y, threads = teams * g.blocks_x * g.x;
    if (!load(s, module, kernel)) return false;
    int64_t shared = g.y * e.team_bytes;
    if (kernel->layout == HR_GRID || shared > MOST_SHARED) shared = 0;
    if (!provide(s, kernel, teams * e.team_bytes * !shared + threads * e.thread_bytes)) return false;
    parameters[0] = &(hr_launch){(hr_status *)s->status, (char *)s->scratch, ++s->launches, shared};
    s->awaits_checks |= kernel->can_fail;
    state.launches++;
    void *function = kernel->functions[s->ordinal];
#define SHAPE g.blocks_x, g.blocks_y, 1, g.x, g.y, 1, HR_SHARED_BYTES + shared
    if (kernel->layout == HR_GRID && g.blocks_x > 1)
        return CHECKED(cuLaunchCooperativeKernel, function, SHAPE, NULL, parameters);
    return CHECKED(cuLaunchKernel, function, SHAPE, NULL, parameters, NULL);
}

/* Matrix products */

static bool blas_succeeds(session *s, int status, const char *function) {
    if (!status) return true;
    const char *(*name_of)(int) = resolve("cublasGetStatusName");
    return fail(s, status == CUBLAS_ALLOC_FAILED, function, name_of(status));
}

static bool is_in_columns(hr_operand x, int64_t rows, int64_t columns) {
    return (x.down == 1 || rows == 1) && (x.across >= rows || columns == 1);
}

static hr_operand transposed(hr_operand x) { return (hr_operand){x.data, x.across, x.down}; }

/* Each operand is in row or in column order; the generated code has made sure. */
static bool gemm(hr_call *call, char prefix, int64_t m, int64_t n, int64_t k, const void *alpha,
                 const void *beta, hr_operand a, hr_operand b, hr_operand c) {
    if (!is_in_columns(c, m, n))
        return gemm(call, prefix, n, m, k, alpha, beta, transposed(b), transposed(a), transposed(c));
    static cublas_gemm *routines[128];
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; /* For each device's one handle. */
    session *s = call->device;
    if (!settle(call)) return false; /* Unlike a kernel, cuBLAS would run after a failed check. */
    char name[] = "cublas?gemm_v2_64";
    name[6] = prefix;
    /* Finding a routine takes Python's lock, so it must not happen under this one. */
    if (!routines[(int)prefix] && !(routines[(int)prefix] = resolve(name)))
        return fail(s, false, "cuBLAS", "it was not found; install headrace[cuda]");
    void **handle = &devices[s->ordinal].blas;
    int (*create_handle)(void **) = *handle ? NULL : resolve("cublasCreate_v2");
    bool turns_a = !is_in_columns(a, m, k), turns_b = !is_in_columns(b, k, n);
    int64_t lda = turns_a ? (m == 1 ? k : a.down) : (k == 1 ? m : a.across);
    int64_t ldb = turns_b ? (k == 1 ? n : b.down) : (n == 1 ? k : b.across);
    _Alignas(16) char scales[2][16]; /* cuBLAS's complex numbers are more aligned than C's. */
    size_t size = prefix == 'Z' ? 16 : prefix == 'S' ? 4 : 8;
    alpha = memcpy(scales[0], alpha, size), beta = memcpy(scales[1], beta, size);
    pthread_mutex_lock(&turn);
    int created = *handle ? 0 : create_handle(handle);
    int status = created ? 0 : routines[(int)prefix](*handle, turns_a, turns_b, m, n, k, alpha, a.data,
                                                   lda, b.data, ldb, beta, c.data, n == 1 ? m : c.across);
    pthread_mutex_unlock(&turn);
    state.launches++;
    return blas_succeeds(s, created, "cublasCreate") && blas_succeeds(s, status, name);
}
