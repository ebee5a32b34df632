#include "orchestrator/planner/brief.h"

#include "base/integers.h"
#include "orchestrator/planner/dry_run.h"
#include "reshard/executor.h"

#include <math.h>

_Static_assert((int)ROLE_COUNT <= (int)MAX_PARTS, "each role needs a part");

PartTask role_task(Role role) {
    const PartTask tasks[] = {
        [KIND_SAMPLER] = PART_SAMPLES, [KIND_SCORER] = PART_SCORES, [KIND_LEARNER] = PART_LEARNS};
    return tasks[role_table[role].kind];
}

// Two dry runs, with one replica and with two, give the part that replicas divide.
static Demand demand_of(size_t with_one, size_t with_two) {
    double divided = 2 * ((double)with_one - (double)with_two);
    return (Demand){(double)with_one - divided, divided};
}

static size_t working_bytes(MemoryPlan plan) {
    return plan.total_bytes - plan.lasting_bytes;
}

// With one replica and with two.
static bool probe_replicas(MemoryPlan plans[2], Brief brief, Role role, int32_t tp, Error *error) {
    if (!dry_run_alone(&plans[0], brief, role, (Mesh){.tp = tp, .dp = 1}, error))
        return false;
    plans[1] = plans[0];
    return role_task(role) != PART_LEARNS ||
           dry_run_alone(&plans[1], brief, role, (Mesh){.tp = tp, .dp = 2}, error);
}

static bool probe_passes(Size *size, Brief brief, Role role, Error *error) {
    Job job = *brief.job;
    bool may_offload = job_role_offload(&job, role) != 0 && brief.plain->pools[role].device != DEVICE_CPU;
    brief.job = &job;
    MemoryPlan fast[2], lean[2];
    job.trainer.offload = job.reference.offload = 0;
    if (!probe_replicas(fast, brief, role, size->tp, error))
        return false;
    job.trainer.offload = job.reference.offload = may_offload;
    if (job.trainer.recompute == JOB_AUTO)
        job.trainer.recompute = JOB_ALL_LAYERS;
    if (job_role_samples(&job, role) > 0 && job.rollout.kv_tokens == JOB_AUTO)
        job.rollout.kv_tokens = scheduler_least_pages(fast[0].limits[role].length) * PAGE_TOKENS;
    if (!probe_replicas(lean, brief, role, size->tp, error))
        return false;
    size->lasting = demand_of(fast[0].lasting_bytes, fast[1].lasting_bytes);
    size->movable = demand_of(lean[0].host_bytes, lean[1].host_bytes);
    size->lean = size->working = demand_of(working_bytes(fast[0]), working_bytes(fast[1]));
    if (role_task(role) == PART_LEARNS || job_role_samples(&job, role) > 0)
        size->lean = demand_of(working_bytes(lean[0]), working_bytes(lean[1]));
    return true;
}

static bool probe_sampler(Size *size, Problem *problem, Brief brief, Error *error) {
    Job job = *brief.job;
    brief.job = &job;
    Mesh mesh = {.tp = size->tp, .dp = 1};
    MemoryPlan wanted, fewest_pages, one_sequence;
    if (!dry_run_alone(&wanted, brief, ROLE_ROLLOUT, mesh, error))
        return false;
    if (job.rollout.kv_tokens == JOB_AUTO)
        job.rollout.kv_tokens = scheduler_least_pages(wanted.limits[ROLE_ROLLOUT].length) * PAGE_TOKENS;
    if (!dry_run_alone(&fewest_pages, brief, ROLE_ROLLOUT, mesh, error))
        return false;
    job.rollout.max_sequences = 1;
    if (!dry_run_alone(&one_sequence, brief, ROLE_ROLLOUT, mesh, error))
        return false;
    int32_t sequences = problem->most_sequences = wanted.limits[ROLE_ROLLOUT].sequences;
    problem->least_kv_tokens = job.rollout.kv_tokens;
    size->lasting.fixed = (double)wanted.lasting_bytes;
    size->sequence_bytes =
        (double)(fewest_pages.total_bytes - one_sequence.total_bytes) / LARGER(sequences - 1, 1);
    size->kv_bytes = (double)(wanted.total_bytes - fewest_pages.total_bytes) / sequences;
    size->lean.fixed = size->working.fixed = (double)working_bytes(one_sequence) - size->sequence_bytes;
    return true;
}

Part part_of(Brief brief, Role role) {
    const Job *job = brief.job;
    const ModelSource *source = assets_source(brief.assets, role);
    bool has_adapters = job->lora.rank > 0 && role_is_policy(role);
    return (Part){
        role_task(role),
        &source->config,
        &source->table,
        .adapters = has_adapters ? &source->adapters : NULL,
        .borrows = role == ROLE_ROLLOUT ||
                   (role != ROLE_TRAINER && !brief.assets->of_role[role] && job->lora.rank > 0),
        .leaves = job->numerics == JOB_NUMERICS_EXACT ? placement_leaves(brief.plain, &source->config) : 0,
        .recomputed = fmin(1, fmax(0, job->trainer.recompute) / fmax(1, most_recomputed(&source->config))),
        .must_offload = job_role_offload(job, role) == 1,
        .has_byte_moments = job->trainer.moments == MOMENTS_8BIT,
        .scores_first = role_table[role].model == MODEL_VALUE,
        .gate_samples = role_table[role].kind == KIND_SCORER ? job_role_samples(job, role) : 0,
        .is_idle = role == ROLE_ROLLOUT && job->algorithm.name == ALGORITHM_SFT,
        .correction = 1};
}

Workload workload_of(Brief brief, Lengths lengths) {
    const Job *job = brief.job;
    return (Workload){job->rollout.prompts,
                      job->rollout.group,
                      brief.outline->micro_tokens,
                      job->trainer.updates,
                      job->trainer.epochs,
                      lengths,
                      .env_workers = LARGER(brief.outline->env_workers, 1),
                      .overlaps = job->rollout.max_lag > 0};
}

static bool add_part(Problem *problem, Brief brief, Role role, Error *error) {
    const Job *job = brief.job;
    const Pool *pool = &brief.plain->pools[role];
    Part *part = &problem->parts[role];
    *part = part_of(brief, role);
    part->pinned.tp = job_role_tp(job, role) == JOB_AUTO ? 0 : pool->mesh.tp;
    if (job->placement.kind != JOB_PLACEMENT_AUTO)
        part->pinned = (Team){part->pinned.tp, pool->count, pool->ranks};
    for (int32_t tp = 1; tp <= brief.plain->max_tp && part->size_count < MAX_SIZES; tp++) {
        bool is_own = tp == pool->mesh.tp, has_room = tp > pool->mesh.tp || part->size_count < MAX_SIZES - 1;
        if (!is_own && (brief.plain->max_tp % tp != 0 || !has_room || !placement_allows_tp(part->config, tp)))
            continue;
        Size *size = &part->sizes[part->size_count++];
        size->tp = tp;
        if (!(role == ROLE_ROLLOUT ? probe_sampler(size, problem, brief, error)
                                   : probe_passes(size, brief, role, error)))
            return false;
    }
    return true;
}

bool problem_make(Problem *problem, Brief brief, const Cluster *cluster, Lengths lengths, Error *error) {
    const Job *job = brief.job;
    const Outline *outline = brief.outline;
    *problem = (Problem){.workers = brief.plain->workers,
                         .work = workload_of(brief, lengths),
                         .sampler = ROLE_ROLLOUT,
                         .policy = ROLE_TRAINER,
                         .queued_groups =
                             fmax((1.0 + job->rollout.max_lag) * job->rollout.prompts,
                                  (double)outline->eval_prompts * job->eval.samples / job->rollout.group),
                         .grows_kv = job->rollout.kv_tokens == JOB_AUTO,
                         .sync_bytes = (double)reshard_scratch_bytes((size_t)job->sync.bucket_mb << 20),
                         .keeps_order = job->placement.kind == JOB_PLACEMENT_POOLS,
                         .sync_correction = 1,
                         .move_correction = 1};
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (brief.plain->pools[role].count > 0 && !add_part(problem, brief, role, error))
            return false;
    problem->cluster = cluster_clone(cluster);
    const DeviceType *type = cluster_type(cluster, brief.plain->pools[ROLE_TRAINER].ranks[0]);
    if (type->kind == DEVICE_CUDA)
        problem->linked_gpus = type->lanes > 0 ? 1 : cluster_widest_host(cluster);
    return true;
}

void problem_free(Problem *problem) {
    cluster_free(&problem->cluster);
}

Lengths lengths_at_most(const Job *job, double mean_prompt) {
    double limit = job->rollout.max_new_tokens;
    return (Lengths){mean_prompt, limit, limit * limit, limit};
}

double mean_prompt_length(const Prompts *prompts) {
    int32_t count = SMALLER(prompts->job->rollout.prompts, 32);
    double tokens = 0;
    for (int32_t position = 0; position < count; position++) {
        Prompt prompt = prompts_at(prompts, position);
        tokens += (double)prompt.ids.count;
        prompt_free(&prompt);
    }
    return tokens / count;
}

Lineup lineup_of(const Placement *placement) {
    Lineup lineup = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &placement->pools[role];
        if (pool->count > 0)
            lineup.teams[role] = (Team){pool->mesh.tp, pool->count, pool->ranks};
    }
    return lineup;
}

Placement placement_of(const Lineup *lineup, const Placement *plain) {
    Placement placement = *plain;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Team team = lineup->teams[role];
        Pool *pool = &placement.pools[role];
        pool->ranks = team.count ? CLONE(int32_t, team.ranks, team.count) : NULL;
        pool->count = team.count;
        if (team.count > 0)
            pool->mesh = team_mesh(team);
    }
    return placement;
}
