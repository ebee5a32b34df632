// Bias, per-head norm, rotation and the write to the KV cache, in one pass.
#include "kernels/cuda/common.cuh"

// A thread's share of a head: 4 elements of its first half, and the 4 that rotate with them.
constexpr int RUN = 4;

template <int D> struct Share {
    static constexpr int LANES = D / (2 * RUN); // threads for a head
    Floats<RUN> half[2];

    template <typename T> __device__ static Share from(const T *at) {
        return {{load<RUN>(at), load<RUN>(at + D / 2)}};
    }
    template <typename T> __device__ void to(T *at) const {
        store(at, half[0]);
        store(at + D / 2, half[1]);
    }
    __device__ float &operator[](int i) {
        return half[i / RUN].at[i % RUN];
    }
    __device__ void add(Share other) {
        for (int i = 0; i < 2 * RUN; i++)
            (*this)[i] += other[i];
    }
    // The mean of the products over the whole head. All lanes of the warp must call it.
    __device__ float mean_product(Share other) {
        float sum = 0;
        for (int i = 0; i < 2 * RUN; i++)
            sum = fmaf((*this)[i], other[i], sum);
        return lanes_reduce<LANES>(sum, Sum()) / D;
    }
    // `direction` is 1, or -1 to turn back.
    __device__ void rotate(Share angle, float direction) {
        for (int i = 0; i < RUN; i++) {
            float a = half[0].at[i], b = half[1].at[i], cos = angle.half[0].at[i],
                  sin = direction * angle.half[1].at[i];
            half[0].at[i] = fmaf(a, cos, -b * sin);
            half[1].at[i] = fmaf(b, cos, a * sin);
        }
    }
};

static __host__ __device__ int all_heads(HeadShape shape) {
    return shape.heads + 2 * shape.kv_heads;
}

template <int D> static __device__ Share<D> biased_input(const Rope &rope, int64_t row, int head, int col) {
    Share<D> x = Share<D>::from((const bf16 *)rope.qkv + (row * all_heads(rope.shape) + head) * D + col);
    if (rope.bias)
        x.add(Share<D>::from((const bf16 *)rope.bias + head * D + col));
    return x;
}

template <int D> static __device__ Share<D> gain_of(const Rope &rope, int head, int col) {
    return Share<D>::from((const bf16 *)(head < rope.shape.heads ? rope.q_gain : rope.k_gain) + col);
}

template <int D> static __device__ Share<D> angle_at(const Rope &rope, int64_t position, int col) {
    return rope.angles ? Share<D>::from(rope.angles + position * D + col) : Share<D>{};
}

// Threads past the last row repeat it and write nothing, since a warp's lanes shuffle together.
template <int D> static __global__ void rope_kernel(bf16 *q, KvCache kv, Rope rope, Batch batch) {
    let_later_kernels_start();
    HeadShape shape = rope.shape;
    unsigned vector = unsigned(thread_index() / Share<D>::LANES), heads = all_heads(shape);
    int head = vector % heads, col = threadIdx.x % Share<D>::LANES * RUN;
    bool is_value = head >= shape.heads + shape.kv_heads;
    int64_t row = min(int(vector / heads), batch.rows - 1), slot = batch.slots[row];
    Share<D> angle = angle_at<D>(rope, batch.positions[row], col);
    if (row == 0 && rope.bias)
        prefetch((const bf16 *)rope.bias + head * D + col);
    if (row == 0 && rope.q_gain)
        prefetch((const bf16 *)(head < shape.heads ? rope.q_gain : rope.k_gain) + col);
    await_earlier_kernels();
    Share<D> x = biased_input<D>(rope, row, head, col);
    if (rope.q_gain) {
        float scale = rsqrtf(x.mean_product(x) + rope.epsilon);
        Share<D> gain = gain_of<D>(rope, head, col);
        for (int i = 0; i < 2 * RUN; i++)
            x[i] = is_value ? x[i] : x[i] * scale * gain[i];
    }
    if (!is_value && rope.angles)
        x.rotate(angle, 1);
    if (vector / heads > row)
        return;
    if (head < shape.heads)
        x.to(q + (row * shape.heads + head) * D + col);
    else
        x.to((bf16 *)kv.data +
             (((head - shape.heads) % shape.kv_heads * kv.slots + slot) * 2 + is_value) * D + col);
}

static int lanes_a_row(HeadShape shape) {
    return all_heads(shape) * shape.head_dim / (2 * RUN);
}

void cuda_rope(Device *device, void *q, KvCache kv, const Rope *rope, const Batch *batch) {
    Grid grid = grid_for(int64_t(batch->rows) * lanes_a_row(rope->shape), 128);
    with_head_dim(rope->shape.head_dim,
                  [&](auto D) { launch(device, rope_kernel<D.value>, grid, q, kv, *rope, *batch); });
}

// A key's or value's gradient is the sum of its `group` entries of d_kv, in their order.
template <int D>
static __device__ Share<D> incoming_gradient(const RopeGradients &gradients, HeadShape shape, int group,
                                             int64_t row, int head, int col) {
    constexpr int AT_ONCE = 4;
    if (head < shape.heads)
        return Share<D>::from(gradients.d_q + (row * shape.heads + head) * D + col);
    int kv_head = (head - shape.heads) % shape.kv_heads;
    bool is_value = head >= shape.heads + shape.kv_heads;
    const float *first = gradients.d_kv + ((row * shape.kv_heads + kv_head) * group * 2 + is_value) * D + col;
    Share<D> sum = {};
    for (int done = 0; done < group; done += AT_ONCE) {
        Share<D> parts[AT_ONCE] = {};
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (done + i < group)
                parts[i] = Share<D>::from(first + (done + i) * 2 * D);
#pragma unroll
        for (const Share<D> &part : parts)
            sum.add(part);
    }
    return sum;
}

// Block b takes rows b, b + blocks and so on. `partials` is [blocks, 2, all heads, D]: its share of the
// gradients of the bias and of the gains. A block is one warp, so that none waits for those with keys and
// values, which read more and so come first. Lanes past the last head repeat it.
template <int D>
static __global__ void rope_backward_kernel(RopeGradients gradients, float *partials, Rope rope, Batch batch,
                                            int group) {
    await_earlier_kernels();
    HeadShape shape = rope.shape;
    int lane = (gridDim.y - 1 - blockIdx.y) * blockDim.x + threadIdx.x, col = lane % Share<D>::LANES * RUN;
    int head = min(lane / Share<D>::LANES, all_heads(shape) - 1);
    bool is_value = head >= shape.heads + shape.kv_heads, writes = lane / Share<D>::LANES == head;
    Share<D> d_bias = {}, d_gain = {};
    int64_t position = batch.positions[blockIdx.x]; // read a row ahead
    for (int64_t row = blockIdx.x; row < batch.rows; row += gridDim.x) {
        Share<D> angle = angle_at<D>(rope, position, col);
        position = batch.positions[min(row + gridDim.x, int64_t(batch.rows) - 1)];
        Share<D> d = incoming_gradient<D>(gradients, shape, group, row, head, col);
        if (!is_value && rope.angles)
            d.rotate(angle, -1);
        if (rope.q_gain) {
            Share<D> x = biased_input<D>(rope, row, head, col), gained = gain_of<D>(rope, head, col);
            for (int i = 0; i < 2 * RUN; i++)
                gained[i] *= d[i];
            float scale = rsqrtf(x.mean_product(x) + rope.epsilon),
                  along = x.mean_product(gained) * scale * scale;
            for (int i = 0; i < 2 * RUN; i++) {
                d_gain[i] = fmaf(d[i], x[i] * scale, d_gain[i]);
                d[i] = is_value ? d[i] : scale * fmaf(-along, x[i], gained[i]);
            }
        }
        d_bias.add(d);
        if (writes)
            d.to((bf16 *)gradients.d_qkv + (row * all_heads(shape) + head) * D + col);
    }
    if (writes) {
        d_bias.to(partials + ((2 * int64_t(blockIdx.x)) * all_heads(shape) + head) * D + col);
        d_gain.to(partials + ((2 * int64_t(blockIdx.x) + 1) * all_heads(shape) + head) * D + col);
    }
}

void cuda_rope_backward(Device *device, const RopeGradients *gradients, const Rope *rope,
                        const Batch *batch) {
    if (batch->rows == 0)
        return;
    HeadShape shape = rope->shape;
    int32_t parts = SMALLER(batch->rows, 1024), width = all_heads(shape) * shape.head_dim;
    float *partials = cuda_of(device)->workspace;
    REQUIRE(2 * sizeof(float) * parts * width <= WORKSPACE_BYTES);
    Grid grid = {dim3(parts, CEIL_DIV(lanes_a_row(shape), 32)), 32};
    with_head_dim(shape.head_dim, [&](auto D) {
        launch(device, rope_backward_kernel<D.value>, grid, *gradients, partials, *rope, *batch,
               d_kv_entries(shape, batch) / shape.kv_heads);
    });
    if (rope->bias)
        cuda_sum_columns(device, gradients->d_bias, DTYPE_BF16, partials, parts, 2 * width, width);
    if (rope->q_gain) {
        int32_t queries = shape.heads * shape.head_dim, keys = shape.kv_heads * shape.head_dim;
        cuda_sum_columns(device, gradients->d_q_gains, DTYPE_F32, partials + width, parts, 2 * width,
                         queries);
        cuda_sum_columns(device, gradients->d_k_gains, DTYPE_F32, partials + width + queries, parts,
                         2 * width, keys);
    }
}
