#include "tests/orchestrator/problems.h"

#include "base/random.h"
#include "model/architecture.h"
#include "orchestrator/planner/catalogue.h"
#include "orchestrator/planner/cost/pass_cost.h"

Pool pool_of(int32_t tp, int32_t count, int32_t *ranks) {
    return (Pool){{.tp = tp, .dp = count / tp}, ranks, count, DEVICE_CUDA};
}

int32_t puzzle_draw(Puzzle *puzzle, int32_t bound) {
    puzzle->random = random_at(puzzle->random, 0);
    return (int32_t)random_below(puzzle->random, (uint64_t)bound);
}

static ReplicaSize size_of(const Puzzle *puzzle, RoleKind kind, int32_t tp) {
    double weights = shard_weights(&puzzle->config, tp), activations = 2 * weights;
    Mesh mesh = {.tp = tp, .dp = 1};
    if (kind == KIND_SAMPLER)
        return (ReplicaSize){mesh,  {2 * weights}, {1e8},
                             {1e8}, 1e6,           4096 * shard_kv_bytes(&puzzle->config, tp, DEVICE_CUDA)};
    if (kind == KIND_SCORER)
        return (ReplicaSize){mesh, {2 * weights}, {activations / 8}, {activations / 8}};
    return (ReplicaSize){mesh, {2 * weights, 16 * weights}, {activations}, {activations / 4}};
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
        (Problem){.plain = {.workers = ranks},
                  .work = {prompts, 8, 8192, 1, 1, lengths_typical(256, mean, 4096, 8 * prompts), 0, 1},
                  .sharing = {1U << ROLE_ROLLOUT, 1U << ROLE_TRAINER},
                  .most_sequences = 1024,
                  .queued_groups = prompts,
                  .least_kv_tokens = 8192,
                  .grows_kv = true,
                  .sync_bytes = 1e8};
    problem->work.overlaps = puzzle_draw(puzzle, 2);
    for (int32_t role = 0; role < ROLES; role++) {
        RoleProfile *profile = &problem->roles[role];
        *profile = (RoleProfile){&puzzle->config, &puzzle->table};
        problem->plain.pools[role] = pool_of(1, ranks, NEW(int32_t, ranks));
        for (int32_t rank = 0; rank < ranks; rank++)
            problem->plain.pools[role].ranks[rank] = rank;
        for (int32_t tp = 1; tp <= 4; tp *= 2)
            profile->sizes[profile->size_count++] = size_of(puzzle, role_table[role].kind, tp);
    }
    add_ranks(puzzle, ranks, mixed);
    return puzzle;
}

void puzzle_allow_sharding(Puzzle *puzzle) {
    for (int32_t role = ROLE_REFERENCE; role < ROLES; role++) {
        RoleProfile *profile = &puzzle->problem.roles[role];
        profile->may_shard = true;
        for (int32_t i = 0; i < profile->size_count; i++) {
            DeviceBytes whole = profile->sizes[i].lasting;
            profile->beside_sampler[i] = profile->gathering[i] = profile->sizes[i];
            profile->gathering[i].lasting = (DeviceBytes){whole.fixed / 8, whole.fixed + whole.divided};
        }
    }
}

void puzzle_free(Puzzle *puzzle) {
    problem_free(&puzzle->problem);
    param_table_free(&puzzle->table);
    free(puzzle);
}

static void swap(int32_t *a, int32_t *b) {
    int32_t kept = *a;
    *a = *b;
    *b = kept;
}

Placement puzzle_placement(Puzzle *puzzle) {
    int32_t ranks = puzzle->problem.plain.workers, orders[ROLES][MOST_RANKS] = {0};
    Placement placement = {.workers = ranks};
    for (uint32_t employed = 0; __builtin_popcount(employed) < ranks;) {
        employed = 0;
        for (int32_t role = 0; role < ROLES; role++) {
            for (int32_t rank = 0; rank < ranks; rank++) {
                orders[role][rank] = rank;
                swap(&orders[role][rank], &orders[role][puzzle_draw(puzzle, rank + 1)]);
            }
            int32_t tp = 1 << puzzle_draw(puzzle, 3), count = 1 + puzzle_draw(puzzle, ranks);
            while (count % tp != 0)
                tp /= 2;
            Pool pool = pool_of(tp, count, orders[role]);
            for (int32_t member = 0; member < pool.count; member++)
                employed |= 1U << pool.ranks[member];
            placement.pools[role] = pool;
        }
    }
    return placement_clone(&placement);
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
