// Element-wise passes over weights, gradients and moments.
#include "kernels/cuda/common.cuh"

// A shard may start anywhere. Calls `work` with the number of elements that a thread can take at once.
template <typename Work, typename... T> static void with_run(int64_t count, Work work, const T *...pointers) {
    if (count % 4 == 0 && ((uintptr_t(pointers) % (4 * sizeof(T)) == 0) && ...))
        work(std::integral_constant<int, 4>(), grid_for(count / 4));
    else
        work(std::integral_constant<int, 1>(), grid_for(count));
}

template <int N> static __global__ void narrow_kernel(bf16 *operand, const float *wide, int64_t count) {
    await_earlier_kernels();
    int64_t at = N * thread_index();
    if (at < count)
        store(operand + at, load<N>(wide + at));
}

void cuda_narrow(Device *device, void *operand, const float *wide, int64_t count) {
    auto work = [&](auto N, Grid grid) {
        launch(device, narrow_kernel<N.value>, grid, operand, wide, count);
    };
    with_run(count, work, (bf16 *)operand, wide);
}

template <int N>
static __global__ void add_parts_kernel(float *out, const float *addend, const float *parts, int32_t count,
                                        int64_t stride, int64_t size) {
    await_earlier_kernels();
    int64_t at = N * thread_index();
    if (at >= size)
        return;
    Floats<N> sum = load<N>(parts + at);
    for (int32_t part = 1; part < count + (addend != nullptr); part++) {
        Floats<N> next = load<N>((part < count ? parts + part * stride : addend) + at);
        for (int i = 0; i < N; i++)
            sum.at[i] += next.at[i];
    }
    store(out + at, sum);
}

void cuda_add_parts(Device *device, float *out, const float *addend, const float *parts, int32_t count,
                    int64_t stride, int64_t size) {
    auto work = [&](auto N, Grid grid) {
        launch(device, add_parts_kernel<N.value>, grid, out, addend, parts, count, stride, size);
    };
    with_run(size, work, out, addend, parts, parts + stride);
}

constexpr int ADAMW_THREADS = 256;

// Returns the hash of the new weights.
template <int N, typename Moment>
static __device__ uint64_t update_run(const AdamState &state, AdamStep step, int64_t at) {
    auto *firsts = (Packet<Moment, N> *)((Moment *)state.first_moment + at);
    auto *seconds = (Packet<Moment, N> *)((Moment *)state.second_moment + at);
    Floats<N> weight = load<N>(state.master + at), gradient = load<N>(state.gradient + at);
    Packet<Moment, N> first = *firsts, second = *seconds;
    uint64_t hash = 0;
#pragma unroll
    for (int i = 0; i < N; i++) {
        int64_t index = logical_index(state.region, at + i);
        if constexpr (sizeof(Moment) == 1)
            weight.at[i] =
                adamw_update_bytes(weight.at[i], gradient.at[i], &first.at[i], &second.at[i], step, index);
        else
            weight.at[i] = adamw_update(weight.at[i], gradient.at[i], &first.at[i], &second.at[i], step);
        hash += hash_term(index, __float_as_uint(weight.at[i]));
    }
    *firsts = first;
    *seconds = second;
    store(state.master + at, weight);
    store((bf16 *)state.weights + at, weight);
    return hash;
}

template <int N, typename Moment> static __global__ void adamw_kernel(AdamState state, AdamStep step) {
    await_earlier_kernels();
    int64_t at = N * thread_index();
    uint64_t hash = at < state.region.rows * state.region.cols ? update_run<N, Moment>(state, step, at) : 0;
    hash = block_reduce<ADAMW_THREADS>(hash, Sum());
    if (state.stats && threadIdx.x == 0)
        atomicAdd((unsigned long long *)&state.stats->hash, (unsigned long long)hash);
}

template <typename Moment> static void launch_adamw(Device *device, const AdamState *state, AdamStep step) {
    int64_t count = state->region.rows * state->region.cols;
    auto work = [&](auto N, Grid) {
        launch(device, adamw_kernel<N.value, Moment>, grid_for(count / N.value, ADAMW_THREADS), *state, step);
    };
    with_run(count, work, state->master, (Moment *)state->first_moment, (Moment *)state->second_moment,
             state->gradient, (bf16 *)state->weights);
}

void cuda_adamw(Device *device, const AdamState *state, AdamStep step) {
    (state->has_byte_moments ? launch_adamw<uint8_t> : launch_adamw<float>)(device, state, step);
}

static __global__ void initialize_kernel(float *values, Region region, uint64_t key, float mean,
                                         float deviation) {
    await_earlier_kernels();
    int64_t at = thread_index();
    if (at < region.rows * region.cols)
        values[at] = mean + deviation * initial_weight(key, logical_index(region, at));
}

void cuda_initialize(Device *device, float *values, Region region, uint64_t key, float mean,
                     float deviation) {
    launch(device, initialize_kernel, grid_for(region.rows * region.cols), values, region, key, mean,
           deviation);
}
