// The CUDA toolkit's NVTX library, which prints each call.
#include <stdio.h>

int nvtxRangePushA(const char *name);
int nvtxRangePop(void);

int nvtxRangePushA(const char *name) {
    fprintf(stderr, "nvtx: push %s\n", name);
    return 0;
}

int nvtxRangePop(void) {
    fputs("nvtx: pop\n", stderr);
    return 0;
}
