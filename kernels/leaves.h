// The sums that tensor parallelism may cut. Each is cut into the same leaves on any number of shards, and
// those are added by one fixed tree, of which a shard holds a whole subtree. Every leaf and every node is
// rounded to operand, so a shard sends no more bytes than in Megatron, and no layout changes a bit.
#pragma once

#include "base/random.h"

typedef struct {
    int32_t first, count;
} Span;

enum { MAX_LEAVES = 9, LEAF_SPANS = 3 };

// The leaves of a GEMM's inner dimension. A leaf is one chain of steps through its spans in order; on a GPU a
// step is 16 terms from a span's start, which is a multiple of 8, with zeros past its end. A leaf of no terms
// is +0.
typedef struct {
    int32_t count; // a power of a prime
    Span spans[MAX_LEAVES][LEAF_SPANS];
} Leaves;

// The most sums that wait on the stack below.
enum { TREE_DEPTH = 3 };

// The tree as a stack machine: a leaf takes this many sums off the stack, rounding after it adds each, and
// then goes on it. A node has as many children as the prime factor of `leaves`, added from left to right.
SHARED_FORMULA int32_t tree_pops(int32_t leaves, int32_t leaf) {
    int32_t children = leaves % 2 == 0 ? 2 : leaves % 3 == 0 ? 3 : leaves, pops = 0;
    for (; leaf % children != 0; leaf /= children) {
        pops++;
        if (leaf % children != children - 1)
            break;
    }
    return pops;
}
