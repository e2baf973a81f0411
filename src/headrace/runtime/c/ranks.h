/* Support for generated programs that run on several MPI ranks. */
#include "ranks/runtime.h"

__attribute__((weak)) const hr_rank_runtime *hr_ranks;

#define HR_BOX(...) ((const int64_t[]){__VA_ARGS__})

#if defined(MAP_ANONYMOUS) && defined(MAP_NORESERVE)
#define HR_RESERVES

/* A whole array may be larger than this machine's memory, which `malloc` would refuse. */
static inline bool hr_reserve(hr_buffer *buffer) {
    if (buffer->capacity < 1ll << 30) return false;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    buffer->data = mmap(NULL, buffer->capacity, PROT_READ | PROT_WRITE, flags, -1, 0);
    return buffer->is_mapped = buffer->data != MAP_FAILED;
}
#endif

static inline void hr_mix(uint64_t *hash, const void *data, int bytes) {
    for (const unsigned char *x = data; bytes--; x++) *hash = (*hash ^ *x) * 0x100000001b3;
}

static inline void hr_mix_long_doubles(uint64_t *hash, const char *data, int bytes) {
    for (int k = 0; k < bytes; k += sizeof(long double)) hr_mix(hash, data + k, HR_LONG_DOUBLE_BYTES);
}

/* What the nodes of `library/messages.py` become. */
static inline bool hr_mpi_rank(hr_call *call, int64_t *rank) { return *rank = call->rank, true; }
static inline bool hr_mpi_size(hr_call *call, int64_t *size) { return *size = hr_ranks->rank_count(call), true; }
#define hr_mpi_send hr_ranks->send
#define hr_mpi_receive hr_ranks->receive
#define hr_mpi_broadcast hr_ranks->broadcast
#define hr_mpi_scatter hr_ranks->scatter_parts
#define hr_mpi_gather hr_ranks->gather_parts
#define hr_mpi_all_to_all hr_ranks->all_to_all
#define hr_mpi_share_terms hr_ranks->share_terms
#define hr_mpi_share_results hr_ranks->share_results
#define hr_mpi_redistribute hr_ranks->redistribute
