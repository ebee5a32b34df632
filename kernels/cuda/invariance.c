// Tries, on random data, whether the library's products depend on the batch.
#include "kernels/cuda/backend.h"

#include "base/integers.h"
#include "base/memory.h"

static void *must_allocate(Device *device, size_t bytes) {
    void *memory = device->ops->allocate(device, bytes);
    if (!memory)
        fatal("no GPU memory for the start-up check of matrix products");
    return memory;
}

static void *random_operands(Device *device, int64_t count, uint64_t key) {
    const int64_t piece = WORKSPACE_BYTES / sizeof(float);
    uint16_t *operands = must_allocate(device, (size_t)count * sizeof *operands);
    for (int64_t first = 0; first < count; first += piece) {
        int64_t size = SMALLER(piece, count - first);
        cuda_initialize(device, cuda_of(device)->workspace, (Region){1, size, first, size}, key, 0, 1);
        cuda_narrow(device, operands + first, cuda_of(device)->workspace, size);
    }
    return operands;
}

static uint64_t hash_rows(Device *device, const Matmul *product, int32_t rows) {
    int64_t words = rows * product->out_stride / (product->wide ? 1 : 2);
    Tally *on_device = (Tally *)cuda_of(device)->workspace, tally;
    device->ops->fill(device, on_device, 0, sizeof tally);
    cuda_tally_hash(device, on_device, product->out, (Region){1, words, 0, words});
    device->ops->download(device, &tally, on_device, sizeof tally);
    return tally.hash;
}

bool cuda_matmul_is_invariant(Device *device, int32_t rows, int32_t n, int32_t k, bool wide) {
    static const int32_t sizes[] = {1, 2, 4, 8, 24, 64, 96, 160, 256, 384, 512, 1000};
    int64_t stride = ROUND_UP(n, 8);
    rows = (int32_t)SMALLER(rows, LARGER((1 << 27) / stride, 1)); // a bound on memory
    size_t out_bytes = (size_t)(rows * stride) * sizeof(float);
    void *a = random_operands(device, (int64_t)rows * k, 1), *b = random_operands(device, (int64_t)n * k, 2);
    Matmul whole = {MATMUL_FORWARD, rows, n, k, a, b, must_allocate(device, out_bytes), k, k, stride, wide};
    Matmul part = whole;
    part.out = must_allocate(device, out_bytes);
    device->ops->fill(device, whole.out, 0, out_bytes);
    device->ops->fill(device, part.out, 0, out_bytes);

    cuda_matmul(device, &whole);
    bool same = true;
    for (size_t i = 0; same && i < LENGTH(sizes) && sizes[i] < rows; i++) {
        part.m = sizes[i];
        cuda_matmul(device, &part);
        same = hash_rows(device, &part, part.m) == hash_rows(device, &whole, part.m);
    }
    void *buffers[] = {a, b, whole.out, part.out};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        device->ops->release(device, buffers[i]);
    return same;
}
