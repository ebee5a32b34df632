// From the QKV GEMM to queries, keys and values, and back.
#include "kernels/cpu/norm.h"

#include <string.h>

// The floats in a row of Rope.qkv.
static int64_t row_width(HeadShape shape) {
    return (int64_t)(shape.heads + 2 * shape.kv_heads) * shape.head_dim;
}

// `head` counts queries, keys and then values.
static void load_head(float *to, const Rope *rope, int64_t row, int64_t head) {
    int64_t dim = rope->shape.head_dim;
    memcpy(to, (const float *)rope->qkv + row * row_width(rope->shape) + head * dim,
           (size_t)dim * sizeof(float));
    if (rope->bias)
        for (int64_t i = 0; i < dim; i++)
            to[i] += ((const float *)rope->bias)[head * dim + i];
}

// A `direction` of -1 turns back.
static void rotate(float *head, const Rope *rope, int64_t position, float direction) {
    if (!rope->angles)
        return;
    int64_t half = rope->shape.head_dim / 2;
    const float *cosines = rope->angles + position * 2 * half, *sines = cosines + half;
    for (int64_t i = 0; i < half; i++) {
        float low = head[i], high = head[half + i], sine = direction * sines[i];
        head[i] = fmaf(low, cosines[i], -(high * sine));
        head[half + i] = fmaf(high, cosines[i], low * sine);
    }
}

static void turn_head(float *to, const Rope *rope, const float *gain, int64_t row, int64_t head,
                      int64_t position) {
    load_head(to, rope, row, head);
    if (gain)
        normalize(to, to, gain, rope->shape.head_dim, rope->epsilon);
    rotate(to, rope, position, 1);
}

void KERNEL(rope)(Device *device, void *q, KvCache kv, const Rope *rope, const Batch *batch) {
    int64_t heads = rope->shape.heads, kv_heads = rope->shape.kv_heads, dim = rope->shape.head_dim;
    PARALLEL_FOR(device, 3 * row_width(rope->shape) * batch->rows)
    for (int64_t row = 0; row < batch->rows; row++) {
        int64_t position = batch->positions[row], slot = batch->slots[row];
        REQUIRE(slot >= 0 && slot < kv.slots);
        for (int64_t head = 0; head < heads; head++)
            turn_head((float *)q + (row * heads + head) * dim, rope, rope->q_gain, row, head, position);
        for (int64_t head = 0; head < kv_heads; head++) {
            float *key = (float *)kv.data + (head * kv.slots + slot) * 2 * dim;
            turn_head(key, rope, rope->k_gain, row, heads + head, position);
            load_head(key + dim, rope, row, heads + kv_heads + head);
        }
    }
}

// Writes the gradient of each head of a row as attention saw it.
static void collect_row(float *d_row, const RopeGradients *gradients, HeadShape shape, int64_t entries,
                        int64_t row) {
    int64_t heads = shape.heads, dim = shape.head_dim, group = entries / shape.kv_heads;
    float *d_keys = d_row + heads * dim, *d_values = d_keys + shape.kv_heads * dim;
    memmove(d_row, gradients->d_q + row * heads * dim, (size_t)(heads * dim) * sizeof(float));
    for (int64_t head = 0; head < shape.kv_heads; head++) {
        const float *d_kv = gradients->d_kv + (row * entries + head * group) * 2 * dim;
        add_bands(d_keys + head * dim, d_kv, group, 2 * dim, dim);
        add_bands(d_values + head * dim, d_kv + dim, group, 2 * dim, dim);
    }
}

// `shared` adds up the gradients of the bias, and then those of the gain for each query and key head.
// `spare` has room for a row and a head.
static void row_backward(float *shared, float *spare, const RopeGradients *gradients, const Rope *rope,
                         const Batch *batch, int64_t row) {
    int64_t heads = rope->shape.heads, dim = rope->shape.head_dim, width = row_width(rope->shape);
    float *d_row = spare, *input = spare + width;
    collect_row(d_row, gradients, rope->shape, d_kv_entries(rope->shape, batch), row);
    for (int64_t head = 0; head < heads + rope->shape.kv_heads; head++) {
        float *d_head = d_row + head * dim;
        rotate(d_head, rope, batch->positions[row], -1);
        if (!rope->q_gain)
            continue;
        bool is_key = head >= heads;
        load_head(input, rope, row, head);
        normalize_backward(d_head, shared + width + head * dim, d_head, input,
                           is_key ? rope->k_gain : rope->q_gain, dim, rope->epsilon);
    }
    if (rope->bias)
        for (int64_t i = 0; i < width; i++)
            shared[i] += d_row[i];
    memcpy((float *)gradients->d_qkv + row * width, d_row, (size_t)width * sizeof(float));
}

void KERNEL(rope_backward)(Device *device, const RopeGradients *gradients, const Rope *rope,
                           const Batch *batch) {
    if (batch->rows == 0)
        return;
    int64_t dim = rope->shape.head_dim, width = row_width(rope->shape), stride = 2 * width;
    int64_t bands = CEIL_DIV(batch->rows, BAND_ROWS);
    size_t band_bytes = (size_t)stride * sizeof(float);
    Scratch scratch = cpu_scratch(device, (size_t)bands * band_bytes, band_bytes);
    float *sums = scratch.shared;
    PARALLEL_FOR(device, 4 * width * batch->rows)
    for (int64_t band = 0; band < bands; band++) {
        float *shared = memset(sums + band * stride, 0, band_bytes);
        for (int64_t row = band * BAND_ROWS; row < SMALLER((band + 1) * BAND_ROWS, batch->rows); row++)
            row_backward(shared, scratch_slice(scratch), gradients, rope, batch, row);
    }
    if (rope->bias)
        add_bands(gradients->d_bias, sums, bands, stride, width);
    if (rope->q_gain) {
        int64_t queries = rope->shape.heads * dim;
        add_bands(gradients->d_q_gains, sums + width, bands, stride, queries);
        add_bands(gradients->d_k_gains, sums + width + queries, bands, stride, rope->shape.kv_heads * dim);
    }
}
