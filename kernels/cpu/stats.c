// Totals over weights and gradients. They are integers, so threads may add them in any order.
#include "kernels/cpu/kernels.h"
#include "kernels/formulas.h"

#include <string.h>

static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void KERNEL(stats_sums)(Device *device, TensorStats *stats, const int32_t *sums, int64_t count, float scale) {
    uint32_t largest = 0;
    __uint128_t squares = 0;
#pragma omp parallel for reduction(max : largest) reduction(+ : squares) num_threads(cpu_threads(device, 4 * count))
    for (int64_t i = 0; i < count; i++) {
        largest = LARGER(largest, magnitude_bits((float)sums[i]));
        squares += square_term((float)sums[i], scale);
    }
    stats_add(stats, (TensorStats){largest, (uint64_t)(squares >> 64), (uint64_t)squares});
}

void KERNEL(stats_hash)(Device *device, TensorStats *stats, const float *values, Region region) {
    uint64_t hash = 0;
#pragma omp parallel for collapse(2) reduction(+ : hash) num_threads(cpu_threads(device, 4 * region.rows * region.cols))
    for (int64_t row = 0; row < region.rows; row++)
        for (int64_t col = 0; col < region.cols; col++)
            hash += hash_term((uint64_t)(region.first + row * region.stride + col),
                              bits_of(values[row * region.cols + col]));
    stats->hash += hash;
}

void KERNEL(stats_hash_bytes)(Device *device, TensorStats *stats, const uint8_t *codes, Dtype dtype,
                              Region region) {
    uint64_t hash = 0;
#pragma omp parallel for collapse(2) reduction(+ : hash) num_threads(cpu_threads(device, 4 * region.rows * region.cols))
    for (int64_t row = 0; row < region.rows; row++)
        for (int64_t col = 0; col < region.cols; col++)
            hash += hash_term((uint64_t)(region.first + row * region.stride + col),
                              bits_of(byte_float_value(codes[row * region.cols + col], dtype)));
    stats->hash += hash;
}
