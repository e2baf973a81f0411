/* What `runtime.c` does for compiled programs.
 *
 * A buffer keeps its host address, which serves as its name, and gets a device copy when a
 * kernel first needs it. Each side is copied to the other only when that one is stale. */
#pragma once
#include "call.h"
#include "cuda/status.h"

enum { HR_MOST_DEVICES = 16 };

typedef struct hr_device_copy {
    struct hr_device_copy *next, **link;
    char *host;
    int64_t bytes, capacity;
    int64_t width, pitch; /* Unless zero, only rows of this width count. */
    uint64_t device;
    int ordinal;
    bool on_host, on_device;
    bool is_written;  /* By a kernel, so that its host code may depend on that kernel's checks. */
    bool is_resident; /* It belongs to Python, and stays on the device after the call. */
    bool is_foreign;  /* Its device memory belongs to another library. */
    bool is_abandoned; /* An argument that is not copied back when the call ends. */
} hr_device_copy;

enum hr_use { HR_READ, HR_WRITE, HR_OVERWRITE, HR_RETURN };

/* How threads are laid over a kernel's rows and columns; see `targets/cuda/nodes.py`. */
enum hr_layout { HR_FLAT, HR_TEAMS, HR_GRID };

typedef struct {
    const char *name;
    enum hr_layout layout;
    bool reduces, can_fail;
    void *functions[HR_MOST_DEVICES];
} hr_kernel;

typedef struct {
    const void *image;
    hr_kernel *kernels;
    void *loaded[HR_MOST_DEVICES];
} hr_module;

typedef struct {
    int64_t rows, columns, team_bytes, thread_bytes;
} hr_extent;

typedef struct {
    void *data;
    int64_t down, across;
} hr_operand;

typedef struct {
    char *start, *stop;
} hr_range;

/* What one part of a divided launch uses of an array, by its addresses on the host. */
typedef struct {
    hr_buffer *owner;
    hr_range needed, written;
    bool is_reduced;
    int nccl_op, nccl_type;
} hr_portion;

typedef struct {
    int count, arrays;
    hr_portion *portions; /* For each part, and in it for each array. */
    bool is_serial;       /* All parts run on the first device. */
    struct hr_peer *peers[HR_MOST_DEVICES];
} hr_split;

/* Those that return false have ended the call, at the failed check or at the site for errors. */
typedef struct {
    bool (*begin)(hr_call *, const hr_value *arguments, int count, int site_for_errors);
    void (*end)(hr_call *);
    bool (*clear)(hr_call *, hr_buffer *);
    bool (*to_host)(hr_call *, hr_buffer *, enum hr_use);
    bool (*to_device)(hr_call *, hr_buffer *, enum hr_use, int64_t bytes);
    bool (*settle)(hr_call *);
    bool (*launch)(hr_call *, hr_module *, int kernel, hr_extent, void **parameters);
    bool (*gemm)(hr_call *, char prefix, int64_t m, int64_t n, int64_t k, const void *alpha,
                 const void *beta, hr_operand a, hr_operand b, hr_operand c);
    void (*forget)(hr_buffer *);
    void (*exclude)(hr_buffer *, bool is_inward);
    int (*all_devices)(void);
    bool (*scatter)(hr_call *, hr_split *);
    void *(*in_part)(hr_split *, int part, int array, const void *place);
    bool (*launch_part)(hr_call *, hr_split *, int part, hr_module *, int kernel, hr_extent,
                        void **parameters);
    bool (*gather)(hr_call *, hr_split *);
} hr_runtime;
