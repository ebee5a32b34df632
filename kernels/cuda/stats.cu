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

static __global__ void sums_kernel(TensorStats *stats, const int32_t *sums, int64_t count, float scale) {
    uint32_t largest = 0;
    uint64_t high = 0, low = 0;
    visit_values(sums, count, [&](int32_t sum, int64_t) {
        largest = max(largest, magnitude_bits(float(sum)));
        uint64_t term = square_term(float(sum), scale);
        high += term >> 31;
        low += term & INT32_MAX;
    });
    largest = block_reduce<THREADS>(largest, Max());
    high = block_reduce<THREADS>(high, Sum());
    low = block_reduce<THREADS>(low, Sum());
    if (threadIdx.x != 0)
        return;
    atomicMax((Total *)&stats->largest, Total(largest));
    // Whichever block makes the low word wrap carries into the high one.
    __uint128_t sum = (__uint128_t(high) << 31) + low;
    bool wraps = atomicAdd((Total *)&stats->squares_low, Total(sum)) + Total(sum) < Total(sum);
    atomicAdd((Total *)&stats->squares_high, Total(sum >> 64) + wraps);
}

void cuda_stats_sums(Device *device, TensorStats *stats, const int32_t *sums, int64_t count, float scale) {
    launch(device, sums_kernel, grid_of(count), stats, sums, count, scale);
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
