// The gradient's integer sums.
#include "kernels/cuda/common.cuh"

constexpr int THREADS = 256, PER_THREAD = 16, TILE = THREADS * PER_THREAD, MOST_RUNS = 32;

// One launch takes all tensors of a layer, most of which are small.
struct Runs {
    Accumulation at[MOST_RUNS];
    uint32_t first_tiles[MOST_RUNS + 1];
};

// Whether a thread can take four elements at once. A shard may start anywhere.
static __host__ __device__ bool is_aligned(const Accumulation &run, size_t term_bytes) {
    return run.count % 4 == 0 && uintptr_t(run.sums) % 16 == 0 &&
           uintptr_t(run.terms) % (4 * term_bytes) == 0;
}

static __device__ __noinline__ void add_carries(TensorStats *stats, int64_t index, int32_t carries) {
    if (carries != 0)
        atomicAdd((unsigned long long *)&stats->hash, (unsigned long long)carry_term(index, carries));
}

// To the sums from `at` on. Carries are rare, so one test serves all.
template <int N>
static __device__ void add_terms(Packet<int32_t, N> &sums, const Packet<int32_t, N> &terms,
                                 const Accumulation &run, int64_t at) {
    int32_t signs = 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
        sums.at[i] = wrapping_add(sums.at[i], terms.at[i]);
        signs |= wrap_sign(sums.at[i], terms.at[i]);
    }
    if (signs >= 0)
        return;
#pragma unroll
    for (int i = 0; i < N; i++)
        add_carries(run.stats, run.first + at + i, carry_of(sums.at[i], terms.at[i]));
}

// Returns the magnitude_bits of this thread's largest term.
template <int N>
static __device__ uint32_t accumulate_tile(const Accumulation &run, int64_t tile, bool is_first) {
    constexpr int PACKETS = PER_THREAD / N;
    int64_t first = tile * TILE + threadIdx.x * N;
    Packet<bf16, N> terms[PACKETS] = {};
    Packet<int32_t, N> sums[PACKETS] = {};
#pragma unroll
    for (int packet = 0; packet < PACKETS; packet++) {
        int64_t at = first + packet * THREADS * N;
        if (at < run.count)
            terms[packet] = load_packet<N>((const bf16 *)run.terms + at);
        if (at < run.count && !is_first)
            sums[packet] = load_packet<N>(run.sums + at);
    }
    uint32_t largest = 0;
#pragma unroll
    for (int packet = 0; packet < PACKETS; packet++) {
        int64_t at = first + packet * THREADS * N;
        Floats<N> values = widen(terms[packet]);
        Packet<int32_t, N> rounded;
#pragma unroll
        for (int i = 0; i < N; i++) {
            rounded.at[i] = fixed_point(values.at[i], run.scale);
            largest = max(largest, magnitude_bits(values.at[i]));
        }
        add_terms(sums[packet], rounded, run, at);
        if (at < run.count)
            store_packet(run.sums + at, sums[packet]);
    }
    return largest;
}

static __global__ void accumulate_kernel(const __grid_constant__ Runs runs, bool is_first) {
    int index = 0;
    while (blockIdx.x >= runs.first_tiles[index + 1])
        index++;
    const Accumulation run = runs.at[index];
    int64_t tile = blockIdx.x - runs.first_tiles[index];
    await_earlier_kernels();
    uint32_t largest = is_aligned(run, sizeof(bf16)) ? accumulate_tile<4>(run, tile, is_first)
                                                     : accumulate_tile<1>(run, tile, is_first);
    largest = block_reduce<THREADS>(largest, Max());
    if (threadIdx.x == 0)
        atomicMax((unsigned long long *)&run.stats->largest, (unsigned long long)largest);
}

void cuda_accumulate(Device *device, const Accumulation *all, int32_t count, bool is_first) {
    for (int32_t first = 0; first < count; first += MOST_RUNS) {
        Runs runs = {};
        int32_t listed = SMALLER(count - first, MOST_RUNS);
        for (int32_t i = 0; i < listed; i++) {
            runs.at[i] = all[first + i];
            runs.first_tiles[i + 1] = runs.first_tiles[i] + uint32_t(CEIL_DIV(runs.at[i].count, TILE));
        }
        launch(device, accumulate_kernel, Grid{runs.first_tiles[listed], THREADS}, runs, is_first);
    }
}

template <int N> static __global__ void add_sums_kernel(Accumulation run, int32_t parts, int64_t stride) {
    await_earlier_kernels();
    int64_t at = N * thread_index();
    if (at >= run.count)
        return;
    Packet<int32_t, N> sums = load_packet<N>(run.sums + at);
#pragma unroll 4
    for (int32_t part = 0; part < parts; part++)
        add_terms(sums, load_packet<N>((const int32_t *)run.terms + part * stride + at), run, at);
    store_packet(run.sums + at, sums);
}

void cuda_add_sums(Device *device, const Accumulation *run, int32_t parts, int64_t stride) {
    if (is_aligned(*run, sizeof(int32_t)) && stride % 4 == 0)
        launch(device, add_sums_kernel<4>, grid_for(run->count / 4), *run, parts, stride);
    else
        launch(device, add_sums_kernel<1>, grid_for(run->count), *run, parts, stride);
}
