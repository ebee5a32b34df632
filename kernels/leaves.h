// The sums that tensor parallelism may cut. Each is cut into the same leaves on any number of shards, and
// those are added by one fixed tree, of which a shard holds a whole subtree. Every leaf and every node is
// rounded to operand, so a shard sends no more bytes than in Megatron, and no layout changes a bit.
#pragma once

#include "base/random.h"

typedef struct {
    int32_t first, count;
} Span;

enum { MAX_LEAVES = 9, LEAF_SPANS = 3, LEAF_STEP = 16 };

// The leaves of a GEMM's inner dimension. A leaf is one chain of steps through its spans in order; on a GPU a
// step is LEAF_STEP terms from a span's start, which is a multiple of 8, with zeros past its end. A leaf of
// no terms is +0.
typedef struct {
    int32_t count; // a power of a prime
    Span spans[MAX_LEAVES][LEAF_SPANS];
} Leaves;

// The root of a tree whose subtrees have been computed apart, added to `addend` unless that is NULL.
typedef struct {
    int32_t count;
    const void *parts[MAX_LEAVES]; // operand, all of one shape
    const float *addend;
} TreeSum;

// A node adds this many children, from left to right.
#define TREE_CHILDREN(leaves) ((leaves) % 2 == 0 ? 2 : (leaves) % 3 == 0 ? 3 : (leaves))

// The most sums that wait on the stack below.
enum { TREE_DEPTH = 3 };

// The tree as a stack machine: a leaf takes this many sums off the stack, rounding after it adds each, and
// then goes on it.
SHARED_FORMULA int32_t tree_pops(int32_t leaves, int32_t leaf) {
    int32_t children = TREE_CHILDREN(leaves), pops = 0;
    for (; leaf % children != 0; leaf /= children) {
        pops++;
        if (leaf % children != children - 1)
            break;
    }
    return pops;
}
