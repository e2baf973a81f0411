/* The few functions of MPI that the runtime calls, declared so that they fit any implementation.
 *
 * A handle is an int in some and a pointer in others. On the little-endian 64-bit platforms both
 * travel in one register or stack slot, and fit one zeroed `handle`. So no `mpi.h` is needed, and
 * the library is always the one that mpi4py has loaded, which also gives the constants. */
typedef uintptr_t handle;
typedef struct {
    int64_t opaque[8];
} status;

#define MPI_FUNCTIONS(X) \
    X(MPI_Isend, const void *, int, handle, int, int, handle, handle *) \
    X(MPI_Improbe, int, int, handle, int *, handle *, status *) \
    X(MPI_Imrecv, void *, int, handle, handle *, handle *) \
    X(MPI_Get_count, const status *, handle, int *) \
    X(MPI_Test, handle *, int *, status *) \
    X(MPI_Op_create, void *, int, handle *) \
    X(MPI_Ireduce, const void *, void *, int, handle, handle, int, handle, handle *) \
    X(MPI_Iallreduce, const void *, void *, int, handle, handle, handle, handle *) \
    X(MPI_Iallgather, const void *, int, handle, void *, int, handle, handle, handle *) \
    X(MPI_Ibcast, void *, int, handle, int, handle, handle *) \
    X(MPI_Error_string, int, char *, int *)

#define MPI_DECLARE(name, ...) static int (*name)(__VA_ARGS__);
MPI_FUNCTIONS(MPI_DECLARE)

/* `ranks/native.py` mirrors this. */
typedef struct {
    handle byte, int64, sum, max, types[24]; /* By NumPy's numbers. */
    void *in_place;
    int any_source, any_tag;
} constants;
static constants mpi;
