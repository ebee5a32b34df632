// What attention's forward and backward passes share.
//
// Both take a tile of queries at a time, one in each lane, and keep scores as [keys, QUERY_TILE].
// So keys and values are read where they lie, and no sum crosses lanes.
#pragma once

#include "kernels/cpu/gemm.h"
#include "kernels/formulas.h"

enum { QUERY_TILE = 48, RUN_KEYS = 3 * PAGE_TOKENS };

// Up to RUN_KEYS consecutive keys that lie in consecutive slots.
typedef struct {
    int32_t position, count, slot;
} KeyRun;

// The run that starts at `position`. It is empty at `end`.
static inline KeyRun key_run(const Sequence *sequence, const int32_t *pages, int32_t position, int32_t end) {
    if (position >= end)
        return (KeyRun){position, 0, 0};
    bool own = position >= sequence->prefix_length;
    int32_t origin = own ? sequence->prefix_length : 0, slot = key_slot(sequence, pages, position);
    int32_t limit = SMALLER(own ? end : SMALLER(end, sequence->prefix_length), position + RUN_KEYS);
    int32_t next = position + PAGE_TOKENS - (position - origin) % PAGE_TOKENS;
    while (next < limit && key_slot(sequence, pages, next) == slot + (next - position))
        next += PAGE_TOKENS;
    return (KeyRun){position, SMALLER(next, limit) - position, slot};
}

#define EACH_RUN(run, sequence, pages, end)                                                                  \
    for (KeyRun run = key_run(sequence, pages, 0, end); (run).count;                                         \
         (run) = key_run(sequence, pages, (run).position + (run).count, end))

// [run.count, 2, head_dim]
static inline const float *run_keys(const Attention *attention, int64_t kv_head, KeyRun run) {
    REQUIRE(run.slot >= 0 && run.slot + run.count <= attention->kv.slots);
    return (const float *)attention->kv.data +
           (kv_head * attention->kv.slots + run.slot) * 2 * attention->shape.head_dim;
}

// out[j, lane] = keys[j] · transposed[:, lane], where `keys` may as well be values.
static inline void dot_with_lanes(float *out, const float *keys, int64_t count, const float *transposed,
                                  int64_t lanes, int64_t dim) {
    KERNEL(multiply)
    (&(Gemm){.rows = count,
             .cols = ROUND_UP(lanes, LANES),
             .depth = dim,
             .x = keys,
             .x_stride = 2 * dim,
             .x_step = 1,
             .y = transposed,
             .y_stride = QUERY_TILE,
             .out = out,
             .out_stride = QUERY_TILE});
}

// out[lane] gains Σ weights[j, lane] × values[j] over a run, where `values` may as well be keys.
static inline void mix_into_lanes(float *out, int64_t out_stride, const float *weights, const float *values,
                                  KeyRun run, int64_t lanes, int64_t dim) {
    KERNEL(multiply)
    (&(Gemm){.rows = lanes,
             .cols = dim,
             .depth = run.count,
             .x = weights,
             .x_stride = 1,
             .x_step = QUERY_TILE,
             .y = values,
             .y_stride = 2 * dim,
             .out = out,
             .out_stride = out_stride,
             .resume = run.position > 0});
}

static inline float score_scale(HeadShape shape) {
    return 1 / sqrtf((float)shape.head_dim);
}

static inline int64_t attention_work(HeadShape shape, const Batch *batch) {
    int64_t pairs = 0;
    for (int32_t i = 0; i < batch->sequence_count; i++)
        pairs += (int64_t)batch->sequences[i].length *
                 LARGER((int64_t)batch->sequences[i].rows * shape.heads, (int64_t)LANES * shape.kv_heads);
    return 2 * pairs * shape.head_dim / PRODUCTS_PER_WORK;
}
