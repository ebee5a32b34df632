// RMS norm with the sum that comes before it, and the column sums that gains and biases get their gradients
// from.
#include "kernels/cuda/common.cuh"

// A block takes a row, and a thread up to 16 of its columns at a time.
constexpr int MOST_WARPS = 16;

static unsigned row_threads(int32_t width) {
    return 32 * SMALLER(CEIL_DIV(width, 32 * 16), MOST_WARPS);
}

static __device__ float row_total(float value) {
    __shared__ float of_warp[MOST_WARPS];
    value = lanes_reduce(value, Sum());
    __syncthreads(); // an earlier call's readers are done
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    int warp = threadIdx.x % MOST_WARPS;
    return lanes_reduce<MOST_WARPS>(warp < blockDim.x / 32 ? of_warp[warp] : 0, Sum());
}

template <int PARTS> static __device__ Packet<bf16, 4> subtree_at(const void *const *parts, int64_t at) {
    if constexpr (PARTS == 1) {
        return load_packet<4>((const bf16 *)parts[0] + at);
    } else {
        constexpr int CHILD = PARTS / TREE_CHILDREN(PARTS);
        Packet<bf16, 4> sum = subtree_at<CHILD>(parts, at);
#pragma unroll
        for (int first = CHILD; first < PARTS; first += CHILD) {
            Packet<bf16, 4> next = subtree_at<CHILD>(parts + first, at);
            sum = {{add_pairs(sum.pairs[0], next.pairs[0]), add_pairs(sum.pairs[1], next.pairs[1])}};
        }
        return sum;
    }
}

// It has no branch, so that the loads of several can be under way at once.
template <int PARTS> static __device__ Floats<4> sum_at(const TreeSum &sum, int64_t at) {
    Floats<4> values = {{-0.0F, -0.0F, -0.0F, -0.0F}};
    asm volatile("{.reg .pred p; setp.ne.b64 p, %4, 0; @p ld.global.v4.f32 {%0, %1, %2, %3}, [%5];}"
                 : "+f"(values.at[0]), "+f"(values.at[1]), "+f"(values.at[2]), "+f"(values.at[3])
                 : "l"(sum.addend), "l"(sum.addend + at));
    if constexpr (PARTS > 0) {
        Floats<4> root = widen(subtree_at<PARTS>(sum.parts, at));
        for (int i = 0; i < 4; i++)
            values.at[i] += root.at[i];
    }
    return values;
}

// Calls `work` with the number of a sum's parts as a compile-time constant.
template <int PARTS = 0, typename Work> static void with_parts(const TreeSum &sum, Work work) {
    if (sum.count == PARTS)
        return work(std::integral_constant<int, PARTS>());
    REQUIRE(PARTS < MAX_LEAVES);
    if constexpr (PARTS < MAX_LEAVES)
        with_parts<PARTS == 5 ? 7 : PARTS + 1>(sum, work);
}

template <int PARTS>
static __global__ void add_tree_kernel(bf16 *out, const __grid_constant__ TreeSum sum, int64_t size) {
    await_earlier_kernels();
    int64_t at = 4 * thread_index();
    if (at < size)
        store(out + at, sum_at<PARTS>(sum, at));
}

void cuda_add_tree(Device *device, void *out, const TreeSum *sum, int64_t size) {
    with_parts(
        *sum, [&](auto P) { launch(device, add_tree_kernel<P.value>, grid_for(size / 4), out, *sum, size); });
}

// A row goes by in rounds, each asked for at once. The last stays in registers.
template <int PARTS>
static __global__ void __launch_bounds__(32 * MOST_WARPS, 1)
    norm_kernel(bf16 *out, const __grid_constant__ Norm norm) {
    constexpr int RUNS = 4;
    const bf16 *gains = (const bf16 *)norm.gain;
    int64_t start = int64_t(blockIdx.x) * norm.width;
    int step = 4 * blockDim.x, round = RUNS * step, first = 4 * threadIdx.x;
    let_later_kernels_start();
    if (blockIdx.x == 0 && threadIdx.x * 64 < norm.width)
        prefetch(gains + threadIdx.x * 64);
    await_earlier_kernels();
    Floats<4> x[RUNS];
    Packet<bf16, 4> gain[RUNS];
    float squares = 0;
    for (;; first += round) {
#pragma unroll
        for (int run = 0; run < RUNS; run++) {
            int col = min(first + run * step, norm.width - 4); // a thread past the row ignores what it reads
            x[run] = sum_at<PARTS>(norm.input, start + col), gain[run] = load_packet<4>(gains + col);
        }
#pragma unroll
        for (int run = 0, col = first; run < RUNS; run++, col += step) {
            if (PARTS > 0 && col < norm.width)
                store(norm.x + start + col, x[run]);
            for (float value : x[run].at)
                squares = col < norm.width ? fmaf(value, value, squares) : squares;
        }
        if (first + round >= norm.width)
            break;
    }
    float scale = rsqrtf(row_total(squares) / norm.width + norm.epsilon);
    auto put = [&](int col, Floats<4> values, const Floats<4> &by) {
        for (int i = 0; i < 4; i++)
            values.at[i] = values.at[i] * scale * by.at[i];
        store(out + start + col, values);
    };
#pragma unroll
    for (int run = 0, col = first; run < RUNS; run++, col += step)
        if (col < norm.width)
            put(col, x[run], widen(gain[run]));
    for (int col = 4 * threadIdx.x; col < first; col += step)
        put(col, load<4>(norm.x + start + col), load<4>(gains + col));
}

void cuda_norm(Device *device, void *out, const Norm *wanted) {
    Norm norm = *wanted;
    if (norm.input.count == 0)
        norm.input.addend = norm.x;
    with_parts(norm.input, [&](auto P) {
        launch(device, norm_kernel<P.value>, {unsigned(norm.rows), row_threads(norm.width)}, out, norm);
    });
}

// Block (b, band) takes that band's rows b, b + blocks and so on, and leaves their share of the gain's
// gradient in `partials` [blocks, bands, width].
template <int PARTS>
static __global__ void __launch_bounds__(32 * MOST_WARPS)
    norm_backward_kernel(const __grid_constant__ NormGradients gradients, float *partials, Norm norm) {
    extern __shared__ __align__(16) float d_gain[]; // [width]; each thread keeps to its own columns
    const bf16 *gains = (const bf16 *)norm.gain;
    int step = 4 * blockDim.x, first = blockIdx.y * gradients.band_rows;
    await_earlier_kernels();
    for (int col = 4 * threadIdx.x; col < norm.width; col += step)
        store(d_gain + col, Floats<4>{});
    for (int row = first + blockIdx.x; row < min(first + gradients.band_rows, norm.rows); row += gridDim.x) {
        int64_t start = int64_t(row) * norm.width;
        float squares = 0, along = 0;
#pragma unroll 4
        for (int col = 4 * threadIdx.x; col < norm.width; col += step) {
            Floats<4> x = load<4>(norm.x + start + col), d = sum_at<PARTS>(gradients.d_out, start + col),
                      gain = load<4>(gains + col);
            for (int i = 0; i < 4; i++) {
                squares = fmaf(x.at[i], x.at[i], squares);
                along = fmaf(d.at[i] * gain.at[i], x.at[i], along);
            }
        }
        float scale = rsqrtf(row_total(squares) / norm.width + norm.epsilon);
        along = row_total(along) * scale * scale / norm.width;
#pragma unroll 4
        for (int col = 4 * threadIdx.x; col < norm.width; col += step) {
            Floats<4> x = load<4>(norm.x + start + col), d = sum_at<PARTS>(gradients.d_out, start + col),
                      gain = load<4>(gains + col);
            Floats<4> stream = load<4>(gradients.d_x + start + col), sum = load<4>(d_gain + col);
            for (int i = 0; i < 4; i++) {
                stream.at[i] = fmaf(scale, fmaf(-along, x.at[i], d.at[i] * gain.at[i]), stream.at[i]);
                sum.at[i] = fmaf(d.at[i], x.at[i] * scale, sum.at[i]);
            }
            store(gradients.d_x + start + col, stream);
            store((bf16 *)gradients.d_x_operand + start + col, stream);
            store(d_gain + col, sum);
        }
    }
    partials += int64_t(blockIdx.x * gridDim.y + blockIdx.y) * norm.width;
    for (int col = 4 * threadIdx.x; col < norm.width; col += step)
        store(partials + col, load<4>(d_gain + col));
}

void cuda_norm_backward(Device *device, const NormGradients *gradients, const Norm *norm) {
    // One band of a wide model may be all that a shard has, and should still fill the GPU.
    int32_t enough = LARGER(1024 / gradients->all_bands, norm->width > 2048 ? 256 : 1);
    int32_t blocks = SMALLER(gradients->band_rows, enough), sums = gradients->bands * norm->width;
    float *partials = cuda_of(device)->workspace;
    REQUIRE(sizeof(float) * blocks * sums <= WORKSPACE_BYTES);
    Grid grid = {dim3(blocks, gradients->bands), row_threads(norm->width), norm->width * sizeof(float)};
    with_parts(gradients->d_out, [&](auto P) {
        launch(device, norm_backward_kernel<P.value>, grid, *gradients, partials, *norm);
    });
    cuda_sum_columns(device, gradients->d_gains, DTYPE_F32, partials, blocks, sums, sums);
}

constexpr int SUM_COLS = 8, SUM_LANES = 128;

template <typename T>
static __global__ void __launch_bounds__(SUM_COLS *SUM_LANES)
    sum_columns_kernel(T *out, const float *in, int32_t parts, int64_t stride, int32_t width) {
    __shared__ float of_lane[SUM_LANES][SUM_COLS];
    await_earlier_kernels();
    int col = blockIdx.x * SUM_COLS + threadIdx.x;
    float sum = 0;
#pragma unroll 8
    for (int part = threadIdx.y; col < width && part < parts; part += SUM_LANES)
        sum += in[part * stride + col];
    of_lane[threadIdx.y][threadIdx.x] = sum;
    for (int half = SUM_LANES / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.y < half)
            of_lane[threadIdx.y][threadIdx.x] = sum += of_lane[threadIdx.y + half][threadIdx.x];
    }
    if (threadIdx.y == 0 && col < width)
        out[col] = T(sum);
}

void cuda_sum_columns(Device *device, void *out, Dtype dtype, const float *in, int32_t parts, int64_t stride,
                      int32_t width) {
    Grid grid = {unsigned(CEIL_DIV(width, SUM_COLS)), dim3(SUM_COLS, SUM_LANES)};
    if (dtype == DTYPE_F32)
        launch(device, sum_columns_kernel<float>, grid, out, in, parts, stride, width);
    else
        launch(device, sum_columns_kernel<bf16>, grid, out, in, parts, stride, width);
}
