#include "orchestrator/planner/profile.h"

#include "base/integers.h"
#include "kernels/leaves.h"
#include "orchestrator/data/prompts.h"
#include "reshard/executor.h"

#include <math.h>

// Meshes whose dry runs tell the parts of a DeviceBytes apart.
enum { ONE_REPLICA, TWO_REPLICAS, FOUR_REPLICAS, TEAM_OF_TWO, PROBES };

typedef struct {
    DeviceBytes lasting, working, host;
} Probed;

static DeviceBytes bytes_of(const double bytes[PROBES]) {
    double divided = 4 * (bytes[TWO_REPLICAS] - bytes[FOUR_REPLICAS]);
    double among_team = 2 * (bytes[TWO_REPLICAS] - bytes[TEAM_OF_TWO]),
           whole = bytes[TWO_REPLICAS] + divided / 2;
    return (DeviceBytes){whole - divided - among_team, divided, among_team, whole - bytes[ONE_REPLICA]};
}

static size_t working_bytes(MemoryPlan plan) {
    return plan.total_bytes - plan.lasting_bytes;
}

// A role and a way to keep its weights.
typedef struct {
    Role role;
    Mesh mesh;
    bool has_teams, is_beside_sampler;
} Subject;

static bool probe_replicas(Probed *probed, PlannerInput input, Subject subject, Error *error) {
    double lasting[PROBES], working[PROBES], host[PROBES];
    bool is_divided = role_is_trained(subject.role) || subject.mesh.partitioned;
    const bool differs[PROBES] = {!subject.mesh.partitioned && is_divided, true, is_divided,
                                  subject.has_teams};
    RoleSet roles = 1U << subject.role | (RoleSet)subject.is_beside_sampler << ROLE_ROLLOUT;
    MemoryPlan two, plan;
    for (int32_t i = TWO_REPLICAS; i < TWO_REPLICAS + PROBES; i++) {
        int32_t probe = i % PROBES;
        subject.mesh.dp = probe == ONE_REPLICA ? 1 : probe == FOUR_REPLICAS ? 4 : 2;
        subject.mesh.cp = probe == TEAM_OF_TWO ? 2 : 1;
        if (!differs[probe])
            plan = two;
        else if (!dry_run_alone(&plan, input, roles, subject.mesh, error))
            return false;
        if (probe == TWO_REPLICAS)
            two = plan;
        lasting[probe] = (double)plan.lasting_bytes;
        working[probe] = (double)working_bytes(plan);
        host[probe] = (double)plan.host_bytes;
    }
    *probed = (Probed){bytes_of(lasting), bytes_of(working), bytes_of(host)};
    return true;
}

static void shrink_kv(Job *job, PlannerInput input, Role role) {
    if (job->rollout.kv_tokens == JOB_AUTO)
        job->rollout.kv_tokens =
            scheduler_least_pages(job_sizes_length(input.sizes, job, role)) * PAGE_TOKENS;
}

static bool probe_passes(ReplicaSize *size, PlannerInput input, Subject subject, Error *error) {
    Job job = *input.job;
    Role role = subject.role;
    bool may_offload = job_role_offload(&job, role) != 0 && input.plain->pools[role].device != DEVICE_CPU;
    bool samples = job_role_samples(&job, role) > 0;
    input.job = &job;
    if (subject.is_beside_sampler) { // whose own memory is counted apart
        shrink_kv(&job, input, ROLE_ROLLOUT);
        job.rollout.max_sequences = 1;
    }
    Probed fast, lean;
    job.trainer.offload = job.reference.offload = 0;
    if (!probe_replicas(&fast, input, subject, error))
        return false;
    job.trainer.offload = job.reference.offload = may_offload;
    if (job.trainer.recompute == JOB_AUTO)
        job.trainer.recompute = JOB_ALL_LAYERS;
    if (samples)
        shrink_kv(&job, input, role);
    if (!probe_replicas(&lean, input, subject, error))
        return false;
    *size =
        (ReplicaSize){subject.mesh, fast.lasting, fast.working,
                      role_is_trained(role) || samples ? lean.working : fast.working, .movable = lean.host};
    return true;
}

static bool probe_forms(RoleProfile *profile, PlannerInput input, Role role, Mesh mesh, Error *error) {
    int32_t at = profile->size_count;
    Subject subject = {role, mesh, profile->fixed_cp > 1 || profile->most_cp > 1};
    if (!probe_passes(&profile->sizes[at], input, subject, error))
        return false;
    profile->beside_sampler[at] = profile->gathering[at] = profile->sizes[at];
    if (!profile->may_shard)
        return true;
    subject.mesh.partitioned = true;
    if (!probe_passes(&profile->gathering[at], input, subject, error))
        return false;
    subject.is_beside_sampler = true;
    return role != ROLE_TRAINER || probe_passes(&profile->beside_sampler[at], input, subject, error);
}

static bool probe_sampler(ReplicaSize *size, Problem *problem, PlannerInput input, Mesh mesh, Error *error) {
    Job job = *input.job;
    input.job = &job;
    size->mesh = mesh;
    MemoryPlan wanted, fewest_pages, one_sequence;
    if (!dry_run_alone(&wanted, input, 1U << ROLE_ROLLOUT, mesh, error))
        return false;
    shrink_kv(&job, input, ROLE_ROLLOUT);
    if (!dry_run_alone(&fewest_pages, input, 1U << ROLE_ROLLOUT, mesh, error))
        return false;
    job.rollout.max_sequences = 1;
    if (!dry_run_alone(&one_sequence, input, 1U << ROLE_ROLLOUT, mesh, error))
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

RoleProfile role_profile(PlannerInput input, Role role) {
    const Job *job = input.job;
    const ModelSource *source = assets_source(input.assets, role);
    bool has_adapters = job->lora.rank > 0 && role_is_policy(role);
    return (RoleProfile){
        &source->config,
        &source->table,
        .adapters = has_adapters ? &source->adapters : NULL,
        .recomputed = fmin(1, fmax(0, job->trainer.recompute) / fmax(1, most_recomputed(&source->config))),
        .must_offload = job_role_offload(job, role) == 1,
        .has_byte_moments = job->trainer.moments == MOMENTS_8BIT,
        .scores_first = role_table[role].model == MODEL_VALUE,
        .gate_samples = role_table[role].kind == KIND_SCORER ? job_role_samples(job, role) : 0,
        .is_idle = role == ROLE_ROLLOUT && job->algorithm.name == ALGORITHM_SFT};
}

Workload workload_of(PlannerInput input, Lengths lengths) {
    const Job *job = input.job;
    return (Workload){job->rollout.prompts,
                      job->rollout.group,
                      input.sizes->micro_tokens,
                      job->trainer.updates,
                      job->trainer.epochs,
                      lengths,
                      .env_workers = LARGER(input.sizes->env_workers, 1),
                      .overlaps = job->rollout.max_lag > 0};
}

// More replicas than a sample has slices would have nothing to do.
static int32_t useful_cp(PlannerInput input, Role role) {
    int32_t slices = CEIL_DIV(job_sizes_scored_length(input.sizes, input.job, role) - 1,
                              input.sizes->micro_tokens),
            cp = 1;
    while (cp < slices)
        cp *= 2;
    return SMALLER(cp, input.plain->workers);
}

static void find_freedom(RoleProfile *profile, PlannerInput input, Role role) {
    const Job *job = input.job;
    profile->keeps_size = job_role_tp(job, role) != JOB_AUTO;
    profile->may_shard =
        job->trainer.shard_weights != 0 && job_role_samples(job, role) == 0 && input.plain->workers > 1;
    profile->must_shard = profile->may_shard && job->trainer.shard_weights != JOB_AUTO;
    if (job_role_cp(job, role) == JOB_AUTO)
        profile->most_cp = useful_cp(input, role);
    else
        profile->fixed_cp = job_role_cp(job, role);
}

static bool add_role(Problem *problem, PlannerInput input, Role role, Error *error) {
    const Job *job = input.job;
    const Pool *pool = &input.plain->pools[role];
    RoleProfile *profile = &problem->roles[role];
    *profile = role_profile(input, role);
    find_freedom(profile, input, role);
    if (role == ROLE_ROLLOUT || (role != ROLE_TRAINER && !input.assets->of_role[role] && job->lora.rank > 0))
        problem->sharing.borrowers |= 1U << role;
    int32_t cap = SMALLER(placement_tp_cap(job, profile->config), input.plain->workers);
    for (int32_t tp = 1; tp <= MAX_LEAVES; tp++) {
        if (!placement_allows_tp(profile->config, tp) || (tp > cap && tp != pool->mesh.tp))
            continue;
        Mesh mesh = {.tp = tp, .dp = 1};
        if (!(role == ROLE_ROLLOUT
                  ? probe_sampler(&profile->sizes[profile->size_count], problem, input, mesh, error)
                  : probe_forms(profile, input, role, mesh, error)))
            return false;
        profile->size_count++;
    }
    return true;
}

bool problem_make(Problem *problem, PlannerInput input, const Cluster *cluster, Lengths lengths,
                  Error *error) {
    const Job *job = input.job;
    const JobSizes *sizes = input.sizes;
    *problem =
        (Problem){.keeps_ranks = job->placement.kind != JOB_PLACEMENT_AUTO,
                  .keeps_order = job->placement.kind == JOB_PLACEMENT_POOLS,
                  .work = workload_of(input, lengths),
                  .sharing = {.lenders = 1U << ROLE_TRAINER | 1U << ROLE_ROLLOUT, .sampler = ROLE_ROLLOUT},
                  .queued_groups = fmax((1.0 + job->rollout.max_lag) * job->rollout.prompts,
                                        (double)sizes->eval_prompts * job->eval.samples / job->rollout.group),
                  .grows_kv = job->rollout.kv_tokens == JOB_AUTO,
                  .sync_bytes = (double)reshard_scratch_bytes((size_t)job->sync.bucket_mb << 20),
                  .uses_nccl = true};
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (input.plain->pools[role].count > 0 && !add_role(problem, input, role, error))
            return false;
    problem->cluster = cluster_clone(cluster);
    problem->plain = placement_clone(input.plain);
    return true;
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
