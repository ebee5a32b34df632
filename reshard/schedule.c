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
        PUSH(&rounds->stage->sent, move);
        rounds->stage->rounds = LARGER(rounds->stage->rounds, move.round + 1);
        return move.round;
    }
}

static void sort_by_round(Stage *stage) {
    size_t count = stage->sent.count, *starts = NEW(size_t, stage->rounds + 1);
    for (size_t i = 0; i < count; i++)
        starts[stage->sent.items[i].round + 1]++;
    for (int32_t round = 0; round < stage->rounds; round++)
        starts[round + 1] += starts[round];
    Move *sorted = NEW(Move, count);
    for (size_t i = 0; i < count; i++)
        sorted[starts[stage->sent.items[i].round]++] = stage->sent.items[i];
    free(starts);
    free(stage->sent.items);
    stage->sent = (Moves){sorted, count, count};
}

void rounds_close(Rounds *rounds) {
    sort_by_round(rounds->stage);
    for (int32_t device = 0; device < rounds->plan->devices; device++) {
        free(rounds->outgoing[device].items);
        free(rounds->incoming[device].items);
    }
    free(rounds->outgoing);
    free(rounds->incoming);
    free(rounds);
}
