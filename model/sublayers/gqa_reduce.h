// The gradients that sum over attention heads, which may lie on several shards. Each head's part is
// kept apart and all are added in the order of the heads, so the number of shards changes no bit.
#pragma once

#include "model/parallel.h"

typedef struct {
    float *kv;    // [1 + this shard's heads, rows, 2, head_dim], where shards share a KV head
    float *gains; // [heads + kv_heads + 1, head_dim] of the whole model; the last row is thrown away
} GqaReduce;

GqaReduce gqa_reduce_allocate(const Model *model, int64_t rows, Arena *arena);

// Where shards share a KV head, puts the sum of all its entries of d_kv in this shard's first entry,
// and 0 in its others.
void gqa_reduce_kv(const Model *model, GqaReduce memory, float *d_kv, const Batch *batch);

// For models with query and key norms: before rope_backward, and after it.
void gqa_begin_gains(const Model *model, GqaReduce memory, RopeGradients *gradients);
void gqa_reduce_gains(const Model *model, GqaReduce memory, void *d_q_gain, void *d_k_gain);
