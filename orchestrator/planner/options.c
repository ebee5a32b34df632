#include "orchestrator/planner/options.h"

#include "base/integers.h"

#include <math.h>

enum { FEW_WORKERS = 8 };

static double pace(const Cluster *cluster, int32_t rank) {
    return cluster->ranks.items[rank].slowdown / cluster_type(cluster, rank)->rates.matrix_flops;
}

static int compare_ranks(const void *a, const void *b, void *context) {
    const Cluster *cluster = context;
    int32_t left = *(const int32_t *)a, right = *(const int32_t *)b;
    RankDevice first = cluster->ranks.items[left], second = cluster->ranks.items[right];
    if (pace(cluster, left) != pace(cluster, right))
        return pace(cluster, left) < pace(cluster, right) ? -1 : 1;
    if (first.type != second.type)
        return first.type - second.type;
    return first.host != second.host ? first.host - second.host : left - right;
}

// Blocks are a power of the prime that the TPs are powers of, so that replicas do not straddle them.
static int32_t block_size(const Problem *problem, int32_t blocks) {
    int32_t radix = 2, size = 1;
    const RoleProfile *policy = &problem->roles[ROLE_TRAINER];
    int32_t tp = policy->sizes[policy->size_count - 1].mesh.tp;
    while (tp > 1 && tp % radix != 0)
        radix++;
    while (CEIL_DIV(problem->plain.workers, size) > blocks)
        size *= radix;
    return size;
}

static int32_t *list_subsets(const Ring *ring) {
    int32_t *subsets = NEW(int32_t, ring->blocks << ring->blocks);
    for (int32_t set = 0; set < 1 << ring->blocks; set++)
        for (int32_t block = 0, member = 0; block < ring->blocks; block++)
            if (set >> block & 1)
                subsets[set * ring->blocks + member++] = ring->ranks[block];
    return subsets;
}

Ring ring_create(const Problem *problem, int32_t blocks) {
    const Cluster *cluster = &problem->cluster;
    int32_t workers = problem->plain.workers, size = block_size(problem, blocks), added = 0;
    Ring ring = {NEW(int32_t, 2 * workers)};
    for (int32_t rank = 0; rank < workers; rank++)
        ring.ranks[rank] = rank;
    qsort_r(ring.ranks, (size_t)workers, sizeof *ring.ranks, compare_ranks, (void *)cluster);
    for (int32_t at = 0; at < workers; at++) {
        int32_t rank = ring.ranks[workers + at] = ring.ranks[at], before = ring.ranks[LARGER(at - 1, 0)];
        bool is_border = at == 0 || cluster_type(cluster, rank) != cluster_type(cluster, before) ||
                         pace(cluster, rank) != pace(cluster, before);
        if (at % size != 0 && (!is_border || added++ >= MAX_BLOCKS - EVEN_BLOCKS))
            continue;
        ring.borders |= (uint64_t)is_border << ring.blocks;
        ring.memory[ring.blocks] = cluster_type(cluster, rank)->memory;
        ring.starts[ring.blocks++] = at;
    }
    ring.starts[ring.blocks] = workers;
    bool are_alike = ring.borders == 1 &&
                     cluster_host(cluster, ring.ranks[0]) == cluster_host(cluster, ring.ranks[workers - 1]);
    if (workers <= FEW_WORKERS && size == 1 && !are_alike)
        ring.subsets = list_subsets(&ring);
    return ring;
}

void ring_free(Ring *ring) {
    free(ring->ranks);
    free(ring->subsets);
    *ring = (Ring){0};
}

static void add_option(Options *options, const Problem *problem, Role role, Option option, double memory) {
    if (!problem_allows(problem, role, option.pool.mesh))
        return;
    Placement alone = {0};
    alone.pools[role] = option.pool;
    MemoryNeed need = forecast_need(problem, &alone, 1U << role, memory, INFINITY);
    if (need.least > memory)
        return;
    MemoryUse use = forecast_memory_use(problem, &alone, role, memory - need.lasting, need.offloaded != 0);
    option.seconds = phase_seconds(problem, role, option.pool, use);
    PUSH(options, option);
}

static void add_sizes(Options *options, const Problem *problem, Role role, Pool pool, uint64_t blocks,
                      double memory) {
    const RoleProfile *profile = &problem->roles[role];
    int32_t least_cp = LARGER(profile->fixed_cp, 1), most_cp = LARGER(profile->most_cp, least_cp);
    pool.device = problem->plain.pools[role].device;
    for (const ReplicaSize *size = profile->sizes; size < profile->sizes + profile->size_count; size++) {
        int32_t tp = size->mesh.tp;
        for (int32_t cp = least_cp; cp <= most_cp && pool.count % (tp * cp) == 0; cp *= 2) {
            for (int32_t partitioned = 0; partitioned <= profile->may_shard; partitioned++) {
                pool.mesh = (Mesh){.tp = tp, .dp = pool.count / tp, .partitioned = partitioned, .cp = cp};
                add_option(options, problem, role, (Option){pool, blocks}, memory);
            }
        }
    }
}

// Larger pools, smaller replicas and plainer meshes win a tie.
static int compare_options(const void *a, const void *b) {
    const Option *left = a, *right = b;
    if (left->seconds != right->seconds)
        return left->seconds < right->seconds ? -1 : 1;
    if (left->pool.count != right->pool.count)
        return right->pool.count - left->pool.count;
    if (left->pool.mesh.dp != right->pool.mesh.dp)
        return right->pool.mesh.dp - left->pool.mesh.dp;
    if (left->pool.mesh.cp != right->pool.mesh.cp)
        return left->pool.mesh.cp - right->pool.mesh.cp;
    if (left->pool.mesh.partitioned != right->pool.mesh.partitioned)
        return left->pool.mesh.partitioned - right->pool.mesh.partitioned;
    return (left->pool.ranks > right->pool.ranks) - (left->pool.ranks < right->pool.ranks);
}

static void add_runs(Options *options, const Problem *problem, const Ring *ring, Role role, int32_t first,
                     bool anchored) {
    Pool pool = {.ranks = ring->ranks + ring->starts[first]};
    uint64_t blocks = 0;
    double memory = INFINITY;
    for (int32_t taken = 0; taken < ring->blocks - (first > 0); taken++) { // the whole ring is listed once
        int32_t block = (first + taken) % ring->blocks, next = (block + 1) % ring->blocks;
        pool.count += ring->starts[block + 1] - ring->starts[block];
        blocks |= (uint64_t)1 << block;
        memory = fmin(memory, ring->memory[block]);
        if (!anchored || (ring->borders >> first | ring->borders >> next) & 1)
            add_sizes(options, problem, role, pool, blocks, memory);
    }
}

static void add_subsets(Options *options, const Problem *problem, const Ring *ring, Role role) {
    for (int32_t set = 1; set < 1 << ring->blocks; set++) {
        double memory = INFINITY;
        for (int32_t block = 0; block < ring->blocks; block++)
            memory = set >> block & 1 ? fmin(memory, ring->memory[block]) : memory;
        Pool pool = {.ranks = ring->subsets + set * ring->blocks, .count = __builtin_popcount((unsigned)set)};
        add_sizes(options, problem, role, pool, (uint64_t)set, memory);
    }
}

Options options_list(const Problem *problem, const Ring *ring, Role role, bool anchored) {
    Options options = {0};
    if (problem->keeps_ranks)
        add_sizes(&options, problem, role, problem->plain.pools[role], 0, INFINITY);
    else if (ring->subsets)
        add_subsets(&options, problem, ring, role);
    else
        for (int32_t first = 0; first < ring->blocks; first++)
            add_runs(&options, problem, ring, role, first, anchored);
    if (options.count > 0)
        qsort(options.items, options.count, sizeof *options.items, compare_options);
    return options;
}
