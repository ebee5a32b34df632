#include "orchestrator/spec/placement.h"

#include "base/integers.h"
#include "base/memory.h"
#include "kernels/leaves.h"
#include "model/architecture.h"

// What a placement is made from.
typedef struct {
    const Job *job;
    RoleConfigs configs;
    DeviceKind device;
    int32_t workers;
} Request;

static const char *const kind_names[] = {[DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda"};

// The least TP that the role can have: `auto` counts as 1, since the reference's follows its pool.
static int32_t asked_tp(const Job *job, Role role) {
    return job_role_tp(job, role) == JOB_AUTO || !job_needs_role(job, role) ? 1 : job_role_tp(job, role);
}

static int32_t asked_cp(const Job *job, Role role) {
    return job_role_cp(job, role) == JOB_AUTO || !job_needs_role(job, role) ? 1 : job_role_cp(job, role);
}

// The fewest ranks that all roles from `first` on can share.
static int32_t least_pool(const Job *job, Role first) {
    int64_t ranks = 1;
    for (Role role = first; role < ROLE_COUNT; role++)
        for (int64_t step = ranks; ranks % ((int64_t)asked_tp(job, role) * asked_cp(job, role)) != 0 &&
                                   ranks + step <= INT32_MAX / 2;)
            ranks += step;
    return (int32_t)ranks;
}

// Of the roles that share the second pool of a split.
static int32_t learning_ranks(const Job *job) {
    return least_pool(job, ROLE_ROLLOUT + 1);
}

static bool check_size(const ModelConfig *config, Role role, int32_t tp, Error *error) {
    const char *name = role_names[role];
    int32_t leaves = model_leaves(config);
    Error why;
    if (!model_check_tp(config, tp, &why))
        return error_set(error, "%s.tp is %d, %s", name, tp, why.message);
    if (tp > MAX_LEAVES)
        return error_set(error,
                         "%s.tp is %d, but no TP may be above %d: set it to %d, and `trainer.shard_weights: "
                         "true` if the model then needs more memory",
                         name, tp, MAX_LEAVES, leaves);
    return leaves % tp == 0 ||
           error_set(error, "%s.tp is %d, which does not divide the model's largest TP (%d)", name, tp,
                     leaves);
}

bool placement_allows_tp(const ModelConfig *config, int32_t tp) {
    return model_leaves(config) % tp == 0;
}

int32_t placement_tp_cap(const Job *job, const ModelConfig *config) {
    int32_t tp = model_leaves(config);
    while (!placement_allows_tp(config, tp) || (job->max_tp != JOB_AUTO && tp > job->max_tp))
        tp--;
    return tp;
}

// The sampler's share of a split, or 0 if there is none. It wins a tie, since sampling takes longest.
static int32_t split_point(const Job *job, int32_t workers) {
    int32_t best = 0, tp = asked_tp(job, ROLE_ROLLOUT);
    for (int32_t share = tp; share < workers; share += tp)
        if ((workers - share) % learning_ranks(job) == 0 &&
            abs(2 * share - workers) <= abs(2 * best - workers))
            best = share;
    return best;
}

static Pool pool_of_range(int32_t first, int32_t end, DeviceKind device) {
    Pool pool = {.ranks = NEW(int32_t, end - first), .count = end - first, .device = device};
    for (int32_t member = 0; member < pool.count; member++)
        pool.ranks[member] = first + member;
    return pool;
}

static Pool choose_ranks(const Request *request, Role role) {
    const Job *job = request->job;
    if (!job_needs_role(job, role))
        return pool_of_range(0, 0, request->device);
    const JobPool *listed = job_pool(job, role);
    if (listed) {
        DeviceKind named = listed->device == JOB_DEVICE_CUDA ? DEVICE_CUDA : DEVICE_CPU;
        return (Pool){.ranks = CLONE(int32_t, listed->ranks.items, listed->ranks.count),
                      .count = listed->ranks.count,
                      .device = listed->device == JOB_DEVICE_AUTO ? request->device : named};
    }
    if (job->placement.kind != JOB_PLACEMENT_SPLIT)
        return pool_of_range(0, request->workers, request->device);
    int32_t point = split_point(job, request->workers);
    return role == ROLE_ROLLOUT ? pool_of_range(0, point, request->device)
                                : pool_of_range(point, request->workers, request->device);
}

static bool choose_layout(Pool *pool, const Request *request, Role role, Error *error) {
    const Job *job = request->job;
    int32_t tp = asked_tp(job, role), trainer_tp = asked_tp(job, ROLE_TRAINER), cp = asked_cp(job, role);
    if (role != ROLE_ROLLOUT && job_role_tp(job, role) == JOB_AUTO && pool->count > 0 &&
        pool->count % ((int64_t)trainer_tp * cp) == 0 &&
        placement_allows_tp(request->configs.of[role], trainer_tp))
        tp = trainer_tp;
    pool->mesh = (Mesh){.tp = tp, .dp = pool->count / tp, .cp = cp};
    if (pool->count % tp != 0)
        return error_set(error, "%s.tp is %d, which does not divide the number of ranks in its pool (%d)",
                         role_names[role], tp, pool->count);
    return pool->mesh.dp % cp == 0 || error_set(error,
                                                "trainer.cp is %d, which does not divide the number of the "
                                                "%s's replicas (%d, from %d ranks at TP %d)",
                                                cp, role_names[role], pool->mesh.dp, pool->count, tp);
}

// Also after a failure, the placement is for placement_free.
static bool arrange(Placement *placement, const Request *request, Error *error) {
    const Job *job = request->job;
    *placement = (Placement){.workers = request->workers};
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (!check_size(request->configs.of[role], role, asked_tp(job, role), error))
            return false;
    if (job->placement.kind == JOB_PLACEMENT_SPLIT && split_point(job, request->workers) == 0)
        return error_set(error,
                         "a split needs a multiple of %d workers for the rollout and a multiple of %d more "
                         "for the trainer, but the job has %d in all",
                         asked_tp(job, ROLE_ROLLOUT), learning_ranks(job), request->workers);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        placement->pools[role] = choose_ranks(request, role);
        if (!choose_layout(&placement->pools[role], request, role, error))
            return false;
    }
    if (job->trainer.shard_weights == 1)
        placement_shard_weights(placement, job);
    return true;
}

static bool would_work(const Request *request) {
    Placement placement;
    Error ignored;
    bool works = arrange(&placement, request, &ignored);
    placement_free(&placement);
    return works;
}

// Appends a line with every pair of TPs that works under one kind of placement, if there is any.
static void list_layouts(Request request, JobPlacementKind kind, const char *label, Buffer *out) {
    Job job = *request.job;
    job.trainer.cp = JOB_AUTO;
    for (Role role = 0; role < ROLE_COUNT; role++)
        *(int32_t *)((char *)&job + role_table[role].tp_at) = JOB_AUTO;
    job.placement.kind = kind;
    request.job = &job;
    int32_t most = SMALLER(request.workers, MAX_LEAVES), found = 0;
    for (job.rollout.tp = 1; job.rollout.tp <= most; job.rollout.tp++) {
        for (job.trainer.tp = 1; job.trainer.tp <= most; job.trainer.tp++) {
            if (!would_work(&request))
                continue;
            if (found++ == 0)
                buffer_format(out, "\n  %s:", label);
            buffer_format(out, " %d/%d", job.rollout.tp, job.trainer.tp);
        }
    }
}

static bool suggest_layouts(const Request *request, Error *error) {
    Buffer text = {0};
    buffer_format(&text,
                  "%s. On %d worker%s, with reference.tp and trainer.cp on auto, these would work "
                  "(rollout.tp/trainer.tp):",
                  error->message, request->workers, request->workers == 1 ? "" : "s");
    if (request->job->placement.kind == JOB_PLACEMENT_POOLS) {
        list_layouts(*request, JOB_PLACEMENT_POOLS, "these pools", &text);
    } else {
        list_layouts(*request, JOB_PLACEMENT_COLOCATED, "colocated", &text);
        list_layouts(*request, JOB_PLACEMENT_SPLIT, "split", &text);
    }
    error_format(error, "%s", buffer_text(&text));
    buffer_free(&text);
    return false;
}

static bool check_rank_devices(const Placement *placement, Role role, Error *error) {
    const Pool *pool = &placement->pools[role];
    for (int32_t member = 0; member < pool->count; member++)
        if (placement_device(placement, pool->ranks[member]) != pool->device)
            return error_set(error,
                             "rank %d is in a cpu pool and in a cuda pool, but a rank drives one kind of "
                             "device; give the %s ranks of its own",
                             pool->ranks[member], role_names[role]);
    return true;
}

static bool check_devices(const Placement *placement, Error *error) {
    const Pool *trainer = &placement->pools[ROLE_TRAINER], *rollout = &placement->pools[ROLE_ROLLOUT];
    if (rollout->device != trainer->device)
        return error_set(error,
                         "the rollout pool is on %s and the trainer's on %s, but they must be on the same "
                         "kind of device to agree on probabilities; only the other roles may be on another",
                         kind_names[rollout->device], kind_names[trainer->device]);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (!check_rank_devices(placement, role, error))
            return false;
    return true;
}

static int32_t count_workers(const Job *job, int32_t ranks) {
    if (job->placement.kind == JOB_PLACEMENT_POOLS)
        return job_pool_ranks(job);
    return job->workers == JOB_AUTO ? ranks : job->workers;
}

bool placement_make(Placement *placement, const Job *job, RoleConfigs configs, DeviceKind device,
                    int32_t ranks, Error *error) {
    *placement = (Placement){0};
    Request request = {job, configs, device, count_workers(job, ranks)};
    if (request.workers > ranks)
        return error_set(error,
                         job->workers == JOB_AUTO ? "the pools use %d ranks, but only %d were launched"
                                                  : "workers is %d, but only %d ranks were launched",
                         request.workers, ranks);
    bool ok = (arrange(placement, &request, error) || suggest_layouts(&request, error)) &&
              check_devices(placement, error);
    if (!ok)
        placement_free(placement);
    return ok;
}

bool placement_shard_weights(Placement *placement, const Job *job) {
    bool changes = false;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Mesh *mesh = &placement->pools[role].mesh;
        if (!mesh->partitioned && mesh->dp > 1 && job_role_samples(job, role) == 0)
            mesh->partitioned = changes = true;
    }
    return changes;
}

bool placement_gathers(const Placement *placement, const Job *job, Role role) {
    const Pool *pool = &placement->pools[role];
    bool has_samplers_weights =
        role == ROLE_TRAINER || (role == ROLE_REFERENCE && job->lora.rank > 0 && !job_role_model(job, role));
    return pool->mesh.partitioned && job_role_samples(job, role) == 0 &&
           !(has_samplers_weights && pools_equal(pool, &placement->pools[ROLE_ROLLOUT]));
}

int32_t placement_least_ranks(const Job *job) {
    bool split = job->placement.kind == JOB_PLACEMENT_SPLIT;
    return count_workers(job, split ? asked_tp(job, ROLE_ROLLOUT) + learning_ranks(job) : least_pool(job, 0));
}

DeviceKind placement_device(const Placement *placement, int32_t rank) {
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (pool_member(&placement->pools[role], rank) >= 0)
            return placement->pools[role].device;
    return placement->pools[ROLE_TRAINER].device;
}
