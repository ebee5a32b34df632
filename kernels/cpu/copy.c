// Strided copies, which threads share by bytes and not by boxes, since boxes differ greatly in size.
#include "base/convert.h"
#include "kernels/cpu/kernels.h"

#include <string.h>

static void copy_run(const BoxCopy *copy, int64_t to_at, int64_t from_at, int64_t count) {
    char *to = (char *)copy->to + (size_t)to_at * dtype_size(copy->to_dtype);
    const void *from = (const char *)copy->from + (size_t)from_at * dtype_size(copy->from_dtype);
    if (copy->to_dtype == copy->from_dtype)
        memcpy(to, from, (size_t)count * dtype_size(copy->to_dtype));
    else
        dtype_narrow(to, copy->to_dtype, from, (size_t)count);
}

// Copies the box's elements from `first` up to `end`, counted row by row.
static void copy_range(const BoxCopy *copy, int64_t first, int64_t end) {
    bool dense = copy->to_stride == copy->cols && copy->from_stride == copy->cols;
    for (int64_t at = first, count = 0; at < end; at += count) {
        int64_t row = at / copy->cols, col = at % copy->cols;
        count = dense ? end - at : SMALLER(end - at, copy->cols - col);
        copy_run(copy, row * copy->to_stride + col, row * copy->from_stride + col, count);
    }
}

void KERNEL(copy_boxes)(Device *device, const BoxCopy *copies, int32_t count) {
    int64_t total = 0;
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(copies[i].from_dtype == copies[i].to_dtype || copies[i].from_dtype == DTYPE_F32);
        total += copies[i].rows * copies[i].cols;
    }
    int parts = cpu_threads(device, total);
    PARALLEL_FOR(device, total)
    for (int part = 0; part < parts; part++) {
        int64_t first = part_start(total, parts, part), end = part_start(total, parts, part + 1);
        for (int32_t i = 0; i < count && end > 0; i++) {
            int64_t size = copies[i].rows * copies[i].cols;
            copy_range(&copies[i], LARGER(first, 0), SMALLER(end, size));
            first -= size;
            end -= size;
        }
    }
}

void KERNEL(bitwise_and)(Device *device, uint32_t *out, const uint32_t *parts, int32_t count, int64_t size) {
    (void)device;
    for (int64_t part = 0; part < count; part++)
        for (int64_t i = 0; i < size; i++)
            out[i] &= parts[part * size + i];
}
