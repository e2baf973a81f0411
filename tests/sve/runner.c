/* Runs one call of a program. Each array comes after its hr_value, as its bytes and the offset of
 * its first element, and all go back in the same order, followed by the outcome. */
#include "program.c"
#include "library.h"
#include <stdio.h>
#include <stdlib.h>

#define READ(x) fread(&(x), sizeof(x), 1, stdin)
#define WRITE(x) fwrite(&(x), sizeof(x), 1, stdout)

void use_pool(hr_call *);

#ifdef __ARM_FEATURE_SVE
#define VECTOR_BITS (svcntb() * 8)
#else
#define VECTOR_BITS 0
#endif

/* Memory that ends at a page which cannot be touched, so that an overrun faults. */
static char *fenced(int64_t bytes) {
    enum { PAGE = 1 << 16 };
    int64_t whole = (bytes + PAGE - 1) / PAGE * PAGE;
    char *memory = aligned_alloc(PAGE, whole + PAGE);
    mprotect(memory + whole, PAGE, PROT_NONE);
    return memory + whole - bytes;
}

int main(void) {
    int64_t count, offset;
    READ(count);
    hr_value arguments[count + 1], results[512];
    int64_t bytes[count + 1];
    char *memory[count + 1];
    hr_buffer *borrowed = HR_BORROWED;
    for (int k = 0; k < count; k++) {
        READ(arguments[k]), READ(bytes[k]), READ(offset);
        fread(memory[k] = fenced(bytes[k]), 1, bytes[k], stdin);
        arguments[k].data = memory[k] + offset;
        arguments[k].owner = borrowed;
    }
    if (!hr_accepts(arguments)) return 3;
    hr_call call = hr_new_call(results, NULL);
    use_pool(&call);
    hr_run(&call, arguments);
    for (int k = 0; k < count; k++) fwrite(memory[k], 1, bytes[k], stdout);
    int64_t outcome[] = {call.site, call.overflow, VECTOR_BITS};
    WRITE(outcome);
    for (int k = 0; call.site >= 0 && k < value_counts[call.site]; k++) {
        WRITE(results[k]);
        if (!results[k].data) continue;
        int64_t shape[HR_MAX_RANK], size = results[k].item_size;
        void *dense = hr_take(&results[k], shape, false);
        for (int d = 0; d < results[k].rank; d++) size *= shape[d];
        fwrite(dense, 1, size, stdout);
    }
}
