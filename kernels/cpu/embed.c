// Operations that move whole rows.
#include "kernels/cpu/kernels.h"

#include <string.h>

void KERNEL(gather)(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                    size_t row_bytes) {
    PARALLEL_FOR(device, rows * (int64_t)(row_bytes / sizeof(float)))
    for (int32_t row = 0; row < rows; row++)
        memcpy((char *)out + (size_t)row * row_bytes, (const char *)in + (size_t)index[row] * row_bytes,
               row_bytes);
}

void KERNEL(scatter)(Device *device, void *out, const void *in, const int32_t *index, int32_t rows,
                     size_t row_bytes) {
    PARALLEL_FOR(device, rows * (int64_t)(row_bytes / sizeof(float)))
    for (int32_t row = 0; row < rows; row++)
        memcpy((char *)out + (size_t)index[row] * row_bytes, (const char *)in + (size_t)row * row_bytes,
               row_bytes);
}

void KERNEL(resolve_tokens)(Device *device, int32_t *tokens, const int32_t *drawn, int32_t rows) {
    (void)device;
    for (int32_t row = 0; row < rows; row++)
        if (tokens[row] < 0)
            tokens[row] = drawn[~tokens[row]];
}

void KERNEL(embed)(Device *device, void *out, const void *table, Span held, const int32_t *tokens,
                   int32_t rows, int32_t width) {
    float *x = out;
    PARALLEL_FOR(device, (int64_t)rows * width)
    for (int64_t row = 0; row < rows; row++) {
        int64_t index = tokens[row] - held.first;
        bool is_held = index >= 0 && index < held.count;
        for (int32_t col = 0; col < width; col++)
            x[row * width + col] = is_held ? ((const float *)table)[index * width + col] : -0.0F;
    }
}

void KERNEL(embed_backward)(Device *device, float *d_table, const void *d_x, TokenRows index, int32_t width) {
    PARALLEL_FOR(device, (int64_t)index.count * width)
    for (int32_t i = 0; i < index.count; i++) {
        float *sum = d_table + (int64_t)index.tokens[i] * width;
        for (int32_t at = index.starts[i]; at < index.starts[i + 1]; at++) {
            const float *row = (const float *)d_x + (int64_t)index.rows[at] * width;
            for (int32_t col = 0; col < width; col++)
                sum[col] += row[col];
        }
    }
}
