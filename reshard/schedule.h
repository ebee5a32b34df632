// What a transfer plan is made of: moves, in rounds that every member derives alike.
#pragma once

#include "base/memory.h"
#include "reshard/layout.h"

enum {
    MOVE_ALIGNMENT = 16, // of each move's place in a bucket
    RELAY_ROUNDS = 2,    // what arrives in one round is unpacked during the next
};

// A box of a logical tensor goes from one device to another, as one message.
typedef struct {
    Box box;
    int32_t param; // counted from the start of the block
    int32_t sender, receiver;
    int32_t round;
    bool relayed; // the sender received it, and reads it from the new layout
} Move;

typedef VECTOR(Move) Moves;

// Neighbouring blocks of equal shapes. They make the same moves, one block after another.
typedef struct {
    int32_t first_param, params_per_block, blocks;
    VECTOR(Moves) rounds; // of each block
    Moves kept;           // within a device, in no round
} Stage;

struct TransferPlan {
    VECTOR(Stage) stages;
    int32_t devices;
    Mesh from, to;
    int32_t *from_members, *to_members; // [devices] -1 where a device is not in the layout
    Dtype from_dtype, to_dtype;         // moves carry the second
    size_t bucket_bytes;                // a multiple of MOVE_ALIGNMENT
    PlanTotals totals;
};

static inline int32_t stage_param(const Stage *stage, int32_t block, const Move *move) {
    return stage->first_param + block * stage->params_per_block + move->param;
}

static inline size_t move_bytes(const TransferPlan *plan, const Move *move) {
    return (size_t)box_size(move->box) * dtype_size(plan->to_dtype);
}

// Puts one stage's moves into rounds, in which no device sends or receives more than a bucket.
typedef struct Rounds Rounds;

Rounds *rounds_open(const TransferPlan *plan, Stage *stage);
// Adds the move to the first round from `move.round` on that has room, and returns that round.
int32_t rounds_add(Rounds *rounds, Move move);
void rounds_close(Rounds *rounds);
