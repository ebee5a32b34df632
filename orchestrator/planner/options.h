// The pools that the search considers for each role.
//
// Workers stand in a ring, with like devices together and hosts whole, and the ring is cut into a few
// dozen blocks. A pool is a run of blocks. On a small cluster a block is one rank, and a few ranks that are
// not all alike may form a pool in any way.
#pragma once

#include "orchestrator/planner/cost/forecast.h"

enum { EVEN_BLOCKS = 32, MAX_BLOCKS = 64 };

typedef struct {
    int32_t *ranks; // [2 × workers] twice round, so that every run lies in one piece
    int32_t starts[MAX_BLOCKS + 1], blocks;
    double memory[MAX_BLOCKS]; // of each block's first rank
    uint64_t borders;          // the blocks that differ in kind from the one before, and the first
    int32_t *subsets; // [2 ^ workers, workers] the ranks of each set of blocks, or NULL for runs alone
} Ring;

// With at most `blocks` even ones, up to EVEN_BLOCKS, which borders may cut further.
Ring ring_create(const Problem *problem, int32_t blocks);
void ring_free(Ring *ring);

typedef struct {
    Pool pool;
    uint64_t blocks; // none where the job fixes the ranks
    double seconds;  // if no other role took any memory
} Option;

typedef VECTOR(Option) Options;

// Those that fit, the fastest first. Turning the ring changes nothing between borders, so the pools of
// one role can be `anchored`: they begin or end at one. The caller frees the items.
Options options_list(const Problem *problem, const Ring *ring, Role role, bool anchored);
