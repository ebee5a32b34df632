// The gradient of one update. Each pass's is rounded to its tensor's unit (gradient_ranges.h) and added as
// int32, so the sum has the same bits in any order and on any replicas.
//
//     gradient_begin
//     gradient_add_block, from the last block to block 0, for each pass
//     gradient_end
//
// A replica has sums for its whole shard, and they are reduce-scattered once. Or it works in rounds, to save
// memory: then it has sums only for the rows that it owns, and all replicas reduce-scatter each pass
// together. Nothing is kept in device memory from one update to the next.
#pragma once

#include "trainer/gradient_ranges.h"
#include "trainer/reduce_scatter.h"

typedef struct {
    Shards part;  // operand: a pass's gradient, of which one block exists at a time
    Shards total; // int32: the rows that this replica owns, after gradient_end
    ReduceScatter reduce_scatter;
    Exponents ranges;
    bool in_rounds;
    bool is_open, is_reduced;
    int32_t passes; // of this replica
} Gradient;

// Of the tensors of `trained`.
Gradient gradient_allocate(const Shards *trained, Group *replicas, bool in_rounds, Arena *arena);
void gradient_free(Gradient *self);

// It does nothing if the update has begun.
void gradient_begin(Gradient *self, Exponents ranges);
// Once `part` holds the block. In this replica's last pass, `is_last` lets the block travel while the next is
// computed.
void gradient_add_block(Gradient *self, int32_t block, bool is_last);
// In its place, for a round that this replica sits out.
void gradient_skip_block(Gradient *self, int32_t block);

typedef enum {
    ATTEMPT_FIRST,
    ATTEMPT_REPEAT, // with ranges from the attempt before, which are as fine as is safe
    ATTEMPT_PROBE,  // only to find ranges
} UpdateAttempt;

typedef struct {
    double norm;      // not finite if any pass's gradient was not
    bool must_repeat; // a sum has overflowed or kept too few bits, or this was a probe: `total` is of no use
} GradientReport;

// All members of the layout call it together, and get the same report and `levels`, which the caller frees.
// Those are of each tensor's total or its largest term, or with must_repeat, bounds for any sum of its terms.
GradientReport gradient_end(Gradient *self, Group *everyone, UpdateAttempt attempt, Exponents *levels);

// What 1 stands for in a tensor's sums.
double gradient_unit(const Gradient *self, int32_t param);
