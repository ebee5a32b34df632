#include "reshard/schedule.h"

#include "base/integers.h"

typedef VECTOR(size_t) Usage; // one bucket's bytes in each round

struct Rounds {
    const TransferPlan *plan;
    Stage *stage;
    Usage *outgoing, *incoming; // [devices]
};

Rounds *rounds_open(const TransferPlan *plan, Stage *stage) {
    Rounds *rounds = NEW(Rounds, 1);
    *rounds = (Rounds){plan, stage, NEW(Usage, plan->devices), NEW(Usage, plan->devices)};
    return rounds;
}

static size_t *used_in(Usage *usage, int32_t round) {
    while (usage->count <= (size_t)round)
        PUSH(usage, 0);
    return &usage->items[round];
}

int32_t rounds_add(Rounds *rounds, Move move) {
    size_t bytes = ROUND_UP(move_bytes(rounds->plan, &move), MOVE_ALIGNMENT);
    REQUIRE(bytes <= rounds->plan->bucket_bytes);
    for (;; move.round++) {
        size_t *out = used_in(&rounds->outgoing[move.sender], move.round);
        size_t *in = used_in(&rounds->incoming[move.receiver], move.round);
        if (LARGER(*out, *in) + bytes > rounds->plan->bucket_bytes)
            continue;
        *out += bytes;
        *in += bytes;
        while (rounds->stage->rounds.count <= (size_t)move.round)
            PUSH(&rounds->stage->rounds, (Moves){0});
        PUSH(&rounds->stage->rounds.items[move.round], move);
        return move.round;
    }
}

void rounds_close(Rounds *rounds) {
    for (int32_t device = 0; device < rounds->plan->devices; device++) {
        free(rounds->outgoing[device].items);
        free(rounds->incoming[device].items);
    }
    free(rounds->outgoing);
    free(rounds->incoming);
    free(rounds);
}
