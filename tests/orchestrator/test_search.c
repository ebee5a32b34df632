// The planner's search, against trying every placement.
#include "orchestrator/planner/search.h"
#include "tests/orchestrator/problems.h"
#include "tests/support/suite.h"

#include <math.h>

typedef struct {
    int32_t tp, count, ranks[MOST_RANKS];
    uint32_t set;
    bool partitioned;
    double seconds; // with all the memory that it could want
} Entry;

typedef struct {
    const Problem *problem;
    VECTOR(Entry) entries[ROLES]; // the fastest first
    Placement placement;
    double best;
} Exhaustion;

static int compare_entries(const void *a, const void *b) {
    double left = ((const Entry *)a)->seconds, right = ((const Entry *)b)->seconds;
    return (left > right) - (left < right);
}

static Pool pool_of_entry(Entry *entry) {
    Pool pool = pool_of(entry->tp, entry->count, entry->ranks);
    pool.mesh.partitioned = entry->partitioned;
    return pool;
}

static bool keeps_hosts_together(const Cluster *cluster, const Entry *entry) {
    for (int32_t i = 2; i < entry->count; i++)
        for (int32_t j = 0, host = cluster_host(cluster, entry->ranks[i]); j < i; j++)
            if (cluster_host(cluster, entry->ranks[j]) == host &&
                cluster_host(cluster, entry->ranks[i - 1]) != host)
                return false;
    return true;
}

static void add_meshes(Exhaustion *all, int32_t role, Entry entry) {
    for (int32_t i = 0; i < 6; i++) {
        entry.tp = 1 << i / 2;
        entry.partitioned = i % 2;
        if (entry.count % entry.tp != 0 || !problem_allows(all->problem, role, pool_of_entry(&entry).mesh))
            continue;
        entry.seconds = phase_seconds(all->problem, role, pool_of_entry(&entry), (MemoryUse){INFINITY});
        PUSH(&all->entries[role], entry);
    }
}

// Every set of ranks in every mesh; up to four of them, also in every order that keeps a host's together.
static void list_entries(Exhaustion *all, int32_t role) {
    int32_t ranks = all->problem->plain.workers;
    for (uint32_t set = 1; set < 1U << ranks; set++) {
        Entry entry = {.set = set};
        for (int32_t rank = 0; rank < ranks; rank++)
            if (set >> rank & 1)
                entry.ranks[entry.count++] = rank;
        do {
            if (keeps_hosts_together(&all->problem->cluster, &entry))
                add_meshes(all, role, entry);
        } while (ranks <= 4 && next_order(entry.ranks, entry.count));
    }
    REQUIRE(all->entries[role].items);
    qsort(all->entries[role].items, all->entries[role].count, sizeof(Entry), compare_entries);
}

// More roles only add time and memory, so what is too slow or too large already is not taken further.
static void try_all(Exhaustion *all, int32_t placed, uint32_t employed) {
    static const int32_t order[] = {ROLE_TRAINER, ROLE_ROLLOUT, ROLE_REFERENCE};
    Forecast found = forecast(all->problem, &all->placement);
    if (found.excess > 0 || found.step >= all->best)
        return;
    if (placed == ROLES) {
        all->best = __builtin_popcount(employed) == all->problem->plain.workers ? found.step : all->best;
        return;
    }
    int32_t role = order[placed];
    for (size_t i = 0; i < all->entries[role].count; i++) {
        Entry *entry = &all->entries[role].items[i];
        found.seconds[role] = entry->seconds;
        if (forecast_step(found.seconds, found.sync, found.overlaps) >= all->best)
            break;
        all->placement.pools[role] = pool_of_entry(entry);
        try_all(all, placed + 1, employed | entry->set);
    }
    all->placement.pools[role] = (Pool){0};
}

// The shortest step below `limit`, or that limit.
static double best_of_all(const Problem *problem, double limit) {
    Exhaustion all = {problem, .best = limit};
    for (int32_t role = 0; role < ROLES; role++)
        list_entries(&all, role);
    try_all(&all, 0, 0);
    for (int32_t role = 0; role < ROLES; role++)
        free(all.entries[role].items);
    return all.best;
}

static double best_found(const Problem *problem) {
    Proposals proposals = search(problem, 1);
    double step = proposals.count ? forecast(problem, &proposals.items[0].placement).step : INFINITY;
    ck_assert(proposals.count == 0 || proposals.items[0].forecast.excess == 0);
    proposals_free(&proposals);
    return step;
}

START_TEST(the_search_is_within_two_percent_of_trying_everything) {
    enum { SEEDS = 300 };
    int fitting = 0;

    for (int seed = 0; seed < SEEDS; seed++) {
        Puzzle *puzzle = puzzle_create((uint64_t)seed, 2 + seed % (MOST_RANKS - 1), seed % 2);
        if (seed % 3 == 0)
            puzzle_allow_sharding(puzzle);
        double found = best_found(&puzzle->problem), best = best_of_all(&puzzle->problem, found);
        fitting += isfinite(found);
        ck_assert_msg(found <= 1.02 * best, "seed %d: %g, where %g is possible", seed, found, best);
        puzzle_free(puzzle);
    }
    ck_assert_int_gt(fitting, SEEDS * 3 / 4);
}
END_TEST

START_TEST(the_shortfall_is_just_what_would_fit) {
    Puzzle *puzzle = puzzle_create((uint64_t)_i, 4, false);
    double *memory = &puzzle->problem.cluster.types.items[0].memory, had = *memory /= 8;
    Placement leanest;
    double lacking = search_shortfall(&puzzle->problem, &leanest);
    *memory = had + 0.98 * lacking;
    ck_assert(!isfinite(best_found(&puzzle->problem)));
    *memory = had + lacking + 1;
    ck_assert(isfinite(best_found(&puzzle->problem)));
    placement_free(&leanest);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(what_the_job_fixes_stays) {
    Puzzle *puzzle = puzzle_create((uint64_t)_i, 6, false);
    Problem *problem = &puzzle->problem;
    problem->cluster.types.items[0].memory *= 10;
    int32_t ranks[] = {0, 1, 2, 3, 4, 5};
    Placement fixed = {{pool_of(1, 2, ranks), pool_of(2, 4, ranks + 2), pool_of(2, 4, ranks + 2)}, 6};
    placement_free(&problem->plain);
    problem->plain = placement_clone(&fixed);
    problem->keeps_ranks = true;
    problem->roles[ROLE_REFERENCE].keeps_size = problem->roles[ROLE_TRAINER].keeps_size = true;
    Proposals proposals = search(problem, 10);
    ck_assert_uint_eq(proposals.count, 2); // the sampler's TP is 1 or 2
    for (size_t i = 0; i < proposals.count; i++)
        ck_assert(pools_equal(&proposals.items[i].placement.pools[ROLE_TRAINER], &fixed.pools[ROLE_TRAINER]));
    proposals_free(&proposals);
    puzzle_free(puzzle);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("search");
    tcase_add_test(tests, the_search_is_within_two_percent_of_trying_everything);
    tcase_add_loop_test(tests, the_shortfall_is_just_what_would_fit, 0, 5);
    tcase_add_loop_test(tests, what_the_job_fixes_stays, 0, 5);
    return suite_run("search", tests);
}
