// Random jobs and small clusters for the planner.
#pragma once

#include "orchestrator/planner/cost/problem.h"

enum { ROLES = ROLE_TRAINER + 1, MOST_RANKS = 6 };

// On GPUs. It borrows the ranks.
Pool pool_of(int32_t tp, int32_t count, int32_t *ranks);

// It points into itself, so it lives on the heap.
typedef struct {
    Problem problem;
    ModelConfig config;
    ParamTable table;
    uint64_t random;
} Puzzle;

// A model of some billion weights on H100s, in one host or in hosts of two, with memory that may be tight.
// If `mixed`, the last ranks are A100s.
Puzzle *puzzle_create(uint64_t seed, int32_t ranks, bool mixed);
// Lets the planner shard the weights of the roles that do not sample.
void puzzle_allow_sharding(Puzzle *puzzle);
void puzzle_free(Puzzle *puzzle);

int32_t puzzle_draw(Puzzle *puzzle, int32_t bound);
// Any that gives each rank a role, whether or not it fits. The caller frees it.
Placement puzzle_placement(Puzzle *puzzle);

// Steps through all orders, from the rising one. False after the last.
bool next_order(int32_t *items, int32_t count);
