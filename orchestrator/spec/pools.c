#include "orchestrator/spec/pools.h"

#include "base/integers.h"
#include "base/memory.h"

static int32_t occurrences(const IntegerList *list, int32_t value) {
    int32_t count = 0;
    for (int32_t i = 0; i < list->count; i++)
        count += list->items[i] == value;
    return count;
}

// Only the policy's roles must be listed. The others join the trainer's pool.
const JobPool *job_pool(const Job *job, Role role) {
    if (!job_needs_role(job, role))
        return NULL;
    for (int32_t i = 0; i < job->placement.count; i++)
        if (occurrences(&job->placement.pools[i].roles, (int32_t)role) > 0)
            return &job->placement.pools[i];
    return role_is_policy(role) ? NULL : job_pool(job, ROLE_TRAINER);
}

int32_t job_pool_ranks(const Job *job) {
    int32_t count = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const JobPool *pool = job_pool(job, role);
        for (int32_t i = 0; pool && i < pool->ranks.count; i++)
            count = LARGER(count, pool->ranks.items[i] + 1);
    }
    return count;
}

static bool check_role(const Job *job, Role role, Error *error) {
    int32_t listed = 0;
    for (int32_t i = 0; i < job->placement.count; i++)
        listed += occurrences(&job->placement.pools[i].roles, (int32_t)role);
    if (listed > 1)
        return error_set(error, "the %s role is listed %d times; it belongs in one pool", role_names[role],
                         listed);
    if (listed == 0 && role_is_policy(role))
        return error_set(error, "no pool holds the %s role", role_names[role]);
    const JobPool *pool = job_pool(job, role);
    for (int32_t i = 0; pool && i < pool->ranks.count; i++)
        if (occurrences(&pool->ranks, pool->ranks.items[i]) > 1)
            return error_set(error, "the %s pool lists rank %d twice", role_names[role],
                             pool->ranks.items[i]);
    return true;
}

static bool has_role(const Job *job, int32_t rank) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const JobPool *pool = job_pool(job, role);
        if (pool && occurrences(&pool->ranks, rank) > 0)
            return true;
    }
    return false;
}

bool pools_check(const Job *job, Error *error) {
    if (job->placement.kind != JOB_PLACEMENT_POOLS)
        return true;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (!check_role(job, role, error))
            return false;
    int32_t used = job_pool_ranks(job);
    const char *note =
        job_needs_role(job, ROLE_REFERENCE) ? "" : " (with algorithm.kl 0 there is no reference)";
    for (int32_t rank = 0; rank < used; rank++)
        if (!has_role(job, rank))
            return error_set(error, "rank %d has no role%s; pools must use ranks from 0 on, with no gap",
                             rank, note);
    if (job->workers != JOB_AUTO && job->workers != used)
        return error_set(error, "workers is %d, but the pools use %d%s", job->workers, used, note);
    return true;
}
