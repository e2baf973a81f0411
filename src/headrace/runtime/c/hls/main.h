/* A command that runs an exported program on .npy files. It follows the program's own C. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *dtype, *layout; /* "C" or "F" if it must be in that order. */
    int type_number, item_size, rank;
    bool is_number, is_written;
} hr_parameter;

#define HR_QUIT(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))

static FILE *hr_open(const char *folder, const char *name, const char *suffix, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s%s", folder, name, suffix);
    FILE *file = fopen(path, mode);
    if (!file) perror(path), exit(1);
    return file;
}

static void hr_load(const char *folder, const hr_parameter *wanted, hr_value *value) {
    static char header[1 << 16];
    const char *name = wanted->name;
    unsigned char start[10];
    FILE *file = hr_open(folder, name, ".npy", "rb");
    if (!fread(start, sizeof start, 1, file) || memcmp(start, "\x93NUMPY\x01", 7))
        HR_QUIT("%s.npy is not in version 1 of NumPy's format", name);
    header[fread(header, 1, start[8] | start[9] << 8, file)] = 0;
    char *next = strstr(header, "'shape': (");
    if (!next || !strstr(header, wanted->dtype))
        HR_QUIT("%s.npy must have the dtype %s", name, wanted->dtype);
    *value = (hr_value){wanted->type_number, wanted->item_size};
    for (next += 10; *next >= '0' && *next <= '9' && value->rank < HR_MAX_RANK;) {
        value->shape[value->rank++] = strtoll(next, &next, 10);
        next += strspn(next, ", ");
    }
    if (value->rank != wanted->rank) HR_QUIT("%s.npy must have %d axes", name, wanted->rank);
    const bool is_fortran = strstr(header, "'fortran_order': True");
    int64_t bytes = wanted->item_size, long_axes = 0;
    for (int k = 0; k < value->rank; k++) {
        const int axis = is_fortran ? k : value->rank - 1 - k;
        value->strides[axis] = bytes / wanted->item_size;
        long_axes += value->shape[axis] > 1;
        if (__builtin_mul_overflow(bytes, value->shape[axis], &bytes))
            HR_QUIT("%s.npy is too large", name);
    }
    if (long_axes > 1 && *wanted->layout && strcmp(wanted->layout, is_fortran ? "F" : "C"))
        HR_QUIT("%s.npy must be in %s order", name, wanted->layout);
    void *data = wanted->is_number ? value->scalar : (value->data = malloc(bytes ? bytes : 1));
    if (!data || (bytes && !fread(data, bytes, 1, file))) HR_QUIT("%s.npy cannot be read", name);
    fclose(file);
}

static void hr_save(const char *folder, const char *name, const char *dtype, const hr_value *x) {
    enum { HEADER_BYTES = 502 }; /* With the ten before it, a multiple of 64. */
    const int rank = x->data ? x->rank : 0, size = atoi(dtype + 3);
    char header[HEADER_BYTES];
    int64_t count = 1;
    int used = sprintf(header, "{'descr': %s, 'fortran_order': False, 'shape': (", dtype);
    for (int k = 0; k < rank; count *= x->shape[k++])
        used += sprintf(header + used, "%lld,", (long long)x->shape[k]);
    strcpy(header + used, ")}");
    FILE *file = hr_open(folder, name, ".out.npy", "wb");
    fwrite("\x93NUMPY\x01\x00\xf6\x01", 10, 1, file);
    fprintf(file, "%-*s\n", HEADER_BYTES - 1, header);
    for (int64_t n = 0; n < count; n++) {
        int64_t offset = 0, rest = n;
        for (int k = rank; k--; rest /= x->shape[k]) offset += rest % x->shape[k] * x->strides[k];
        fwrite(x->data ? (char *)x->data + offset * size : x->scalar, size, 1, file);
    }
    if (ferror(file) | fclose(file)) HR_QUIT("%s.out.npy cannot be written", name);
}

static void hr_print_traffic(const hr_traffic *traffic, int count, const char *error) {
    if (error) HR_QUIT("%s", error);
    for (const hr_traffic *x = traffic; x < traffic + count; x++) {
        printf("%s: %lld copied in, %lld copied out", x->name, (long long)x->copied_in,
               (long long)x->copied_out);
        if (x->reads || x->writes)
            printf(", %lld reads, %lld writes", (long long)x->reads, (long long)x->writes);
        putchar('\n');
    }
}

/* `dtypes` are those of the results, up to a NULL. `error` tells what has failed at a site. */
static int hr_main(int argc, char **argv, const hr_parameter *parameters, int count,
                   const char *const *dtypes, hr_value *results, const char *(*error)(int)) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s FOLDER\nFOLDER holds the arguments:", argv[0]);
        for (int k = 0; k < count; k++) fprintf(stderr, " %s.npy", parameters[k].name);
        HR_QUIT("\nThe results, and the arguments that change, go to FOLDER/*.out.npy.");
    }
    hr_value arguments[count + 1];
    hr_buffer *owner = HR_BORROWED;
    for (int k = 0; k < count; k++) {
        hr_load(argv[1], &parameters[k], &arguments[k]);
        arguments[k].owner = owner;
    }
    if (!hr_accepts(arguments)) HR_QUIT("the arguments do not fit what the program was made for");
    hr_call call = hr_new_call(results, hr_links);
    hr_report = hr_print_traffic;
    hr_run(&call, arguments);
    if (call.overflow) HR_QUIT("an integer does not fit in 64 bits");
    if (call.failed) HR_QUIT("%s", call.site < 0 ? "the host is out of memory" : error(call.site));
    for (int k = 0; k < count; k++)
        if (parameters[k].is_written)
            hr_save(argv[1], parameters[k].name, parameters[k].dtype, &arguments[k]);
    for (int k = 0; dtypes[k]; k++) {
        char name[32];
        sprintf(name, "result%d", k);
        hr_save(argv[1], name, dtypes[k], &results[k]);
    }
    return 0;
}
