#include "tests/reshard/problems.h"

#include "base/random.h"
#include "model/architecture.h"
#include "reshard/planner/catalogue.h"
#include "reshard/planner/work.h"

int32_t puzzle_draw(Puzzle *puzzle, int32_t bound) {
    puzzle->random = random_at(puzzle->random, 0);
    return (int32_t)random_below(puzzle->random, (uint64_t)bound);
}

static Size size_of(const Puzzle *puzzle, PartTask task, int32_t tp) {
    double weights = shard_weights(&puzzle->config, tp), activations = 2 * weights;
    if (task == PART_SAMPLES)
        return (Size){tp,    {2 * weights}, {1e8},
                      {1e8}, 1e6,           4096 * shard_key_bytes(&puzzle->config, tp, DEVICE_CUDA)};
    if (task == PART_SCORES)
        return (Size){tp, {2 * weights}, {activations / 8}, {activations / 8}};
    return (Size){tp, {2 * weights, 16 * weights}, {activations}, {activations / 4}};
}

static void add_ranks(Puzzle *puzzle, int32_t ranks, bool mixed) {
    int32_t per_host = puzzle_draw(puzzle, 2) ? ranks : 2,
            fast = mixed ? 1 + puzzle_draw(puzzle, ranks - 1) : ranks;
    double memory = shard_weights(&puzzle->config, 1) * (3 + puzzle_draw(puzzle, 6) + 20.0 / ranks);
    for (int32_t rank = 0; rank < ranks; rank++) {
        DeviceType type;
        REQUIRE(catalogue_find(rank < fast ? "h100" : "a100", &type));
        type.memory = memory;
        cluster_add(&puzzle->problem.cluster, &type, rank - rank % per_host);
    }
}

Puzzle *puzzle_create(uint64_t seed, int32_t ranks, bool mixed) {
    Puzzle *puzzle = NEW(Puzzle, 1);
    puzzle->random = seed;
    int32_t hidden = 4096 << puzzle_draw(puzzle, 2);
    puzzle->config =
        (ModelConfig){4, hidden, 4 * hidden, 50001, hidden / 128, 2, 128, .tied = puzzle_draw(puzzle, 2)};
    puzzle->table = param_table_create(&puzzle->config);
    int32_t prompts = 1 << puzzle_draw(puzzle, 9), mean = 32 << puzzle_draw(puzzle, 7);
    Problem *problem = &puzzle->problem;
    *problem =
        (Problem){.workers = ranks,
                  .work = {prompts, 8, 8192, 1, 1, lengths_typical(256, mean, 4096, 8 * prompts), 0, 1},
                  .sampler = SAMPLER,
                  .policy = LEARNER,
                  .most_sequences = 1024,
                  .queued_groups = prompts,
                  .least_kv_tokens = 8192,
                  .grows_kv = true,
                  .sync_bytes = 1e8,
                  .sync_correction = 1,
                  .move_correction = 1};
    problem->work.overlaps = puzzle_draw(puzzle, 2);
    for (int32_t role = 0; role < ROLES; role++) {
        Part *part = &problem->parts[role];
        *part = (Part){PART_SAMPLES + role,        &puzzle->config, &puzzle->table,
                       .borrows = role == SAMPLER, .leaves = 4,     .correction = 1};
        for (int32_t tp = 1; tp <= 4; tp *= 2)
            part->sizes[part->size_count++] = size_of(puzzle, part->task, tp);
    }
    add_ranks(puzzle, ranks, mixed);
    return puzzle;
}

void puzzle_free(Puzzle *puzzle) {
    cluster_free(&puzzle->problem.cluster);
    param_table_free(&puzzle->table);
    free(puzzle);
}

static void swap(int32_t *a, int32_t *b) {
    int32_t kept = *a;
    *a = *b;
    *b = kept;
}

Lineup puzzle_lineup(Puzzle *puzzle) {
    int32_t ranks = puzzle->problem.workers, orders[ROLES][MOST_RANKS] = {0};
    Lineup lineup = {0};
    for (uint32_t employed = 0; __builtin_popcount(employed) < ranks;) {
        employed = 0;
        for (int32_t role = 0; role < ROLES; role++) {
            for (int32_t rank = 0; rank < ranks; rank++) {
                orders[role][rank] = rank;
                swap(&orders[role][rank], &orders[role][puzzle_draw(puzzle, rank + 1)]);
            }
            Team team = {1 << puzzle_draw(puzzle, 3), 1 + puzzle_draw(puzzle, ranks), orders[role]};
            while (team.count % team.tp != 0)
                team.tp /= 2;
            for (int32_t member = 0; member < team.count; member++)
                employed |= 1U << team.ranks[member];
            lineup.teams[role] = team;
        }
    }
    return lineup_clone(&lineup);
}

bool next_order(int32_t *items, int32_t count) {
    int32_t pivot = count - 2, larger = count - 1;
    while (pivot >= 0 && items[pivot] > items[pivot + 1])
        pivot--;
    if (pivot < 0)
        return false;
    while (items[larger] < items[pivot])
        larger--;
    swap(&items[pivot], &items[larger]);
    for (int32_t low = pivot + 1, high = count - 1; low < high; low++, high--)
        swap(&items[low], &items[high]);
    return true;
}
