// Integer totals. Atomics may add them in any order.
#include "kernels/cuda/common.cuh"

constexpr int THREADS = 256, PER_THREAD = 32;

using Total = unsigned long long; // the type that atomics take

static Grid grid_of(int64_t count) {
    return grid_for(CEIL_DIV(count, PER_THREAD), THREADS);
}

template <typename T, typename Visit>
static __device__ void visit_values(const T *values, int64_t count, Visit visit) {
    await_earlier_kernels();
    int64_t first = int64_t(blockIdx.x) * THREADS * PER_THREAD + threadIdx.x;
    T mine[PER_THREAD];
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++)
        mine[i] = first + i * THREADS < count ? values[first + i * THREADS] : 0;
#pragma unroll
    for (int i = 0; i < PER_THREAD; i++)
        if (first + i * THREADS < count)
            visit(mine[i], first + i * THREADS);
}

static __device__ void add_up(uint64_t *total, uint64_t mine) {
    mine = block_reduce<THREADS>(mine, Sum());
    if (threadIdx.x == 0)
        atomicAdd((Total *)total, Total(mine));
}

static __global__ void largest_kernel(TensorStats *stats, const float *values, int64_t count) {
    uint32_t largest = 0;
    visit_values(values, count,
                 [&](float value, int64_t) { largest = max(largest, __float_as_uint(value) & INT32_MAX); });
    largest = block_reduce<THREADS>(largest, Max());
    if (threadIdx.x == 0)
        atomicMax((Total *)&stats->largest, Total(largest));
}

void cuda_stats_largest(Device *device, TensorStats *stats, const float *values, int64_t count) {
    launch(device, largest_kernel, grid_of(count), stats, values, count);
}

static __global__ void squares_kernel(TensorStats *stats, const float *values, int64_t count, float scale) {
    uint64_t high = 0, low = 0;
    visit_values(values, count, [&](float value, int64_t) {
        uint64_t term = square_term(value, scale);
        high += term >> 31;
        low += term & INT32_MAX;
    });
    high = block_reduce<THREADS>(high, Sum());
    low = block_reduce<THREADS>(low, Sum());
    if (threadIdx.x != 0)
        return;
    // Whichever block makes the low word wrap carries into the high one.
    __uint128_t sum = (__uint128_t(high) << 31) + low;
    bool wraps = atomicAdd((Total *)&stats->squares_low, Total(sum)) + Total(sum) < Total(sum);
    atomicAdd((Total *)&stats->squares_high, Total(sum >> 64) + wraps);
}

void cuda_stats_squares(Device *device, TensorStats *stats, const float *values, int64_t count, float scale) {
    launch(device, squares_kernel, grid_of(count), stats, values, count, scale);
}

static __global__ void hash_kernel(TensorStats *stats, const float *values, Region region) {
    uint64_t hash = 0;
    visit_values(values, region.rows * region.cols, [&](float value, int64_t at) {
        hash += hash_term(logical_index(region, at), __float_as_uint(value));
    });
    add_up(&stats->hash, hash);
}

void cuda_stats_hash(Device *device, TensorStats *stats, const float *values, Region region) {
    launch(device, hash_kernel, grid_of(region.rows * region.cols), stats, values, region);
}

static __global__ void hash_bytes_kernel(TensorStats *stats, const uint8_t *codes, Dtype dtype,
                                         Region region) {
    uint64_t hash = 0;
    visit_values(codes, region.rows * region.cols, [&](uint8_t code, int64_t at) {
        hash += hash_term(logical_index(region, at), __float_as_uint(byte_float_value(code, dtype)));
    });
    add_up(&stats->hash, hash);
}

void cuda_stats_hash_bytes(Device *device, TensorStats *stats, const uint8_t *codes, Dtype dtype,
                           Region region) {
    launch(device, hash_bytes_kernel, grid_of(region.rows * region.cols), stats, codes, dtype, region);
}
