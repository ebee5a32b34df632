// Fits a worker's roles into the memory there is, by dry runs of the code that places them.
#include "model/invariance.h"
#include "orchestrator/worker/roles.h"

static Footprint dry_run(Roles *roles) {
    Footprint footprint = roles_lay_out(roles, (Arena){0});
    roles_forget_layout(roles);
    return footprint;
}

// What this worker's share of a batch needs for no sample to wait.
static void widen_for(SchedulerLimits *limits, const Roles *roles, Role role, int64_t prompts,
                      int32_t group) {
    const Job *job = roles->job;
    int64_t most = job->rollout.max_sequences;
    if (most == JOB_AUTO)
        most = roles->device->kind == DEVICE_CUDA ? 1024 : 256;
    // A replica that is faster than the others gets more than an even share.
    int64_t even = CEIL_DIV(prompts, roles->placement->pools[role].mesh.dp);
    int64_t groups = SMALLER(2 * even, prompts), sequences = SMALLER(groups * group, most);
    // Samples that wait for tools hold pages, but no place in the batch.
    int64_t holders = limits->parks ? SMALLER(groups * group, 4 * most) : sequences;
    int64_t prefixes = roles->outline->has_observations ? holders : SMALLER(groups, holders);
    // The extra page of each sample is the scheduler's headroom.
    int64_t pages = prefixes * CEIL_DIV(roles->outline->longest_prompt, PAGE_TOKENS) +
                    holders * (CEIL_DIV(job->rollout.max_new_tokens, PAGE_TOKENS) + 1);
    limits->sequences = (int32_t)LARGER(limits->sequences, sequences);
    limits->pages = (int32_t)SMALLER(LARGER(limits->pages, pages), INT32_MAX / PAGE_TOKENS - 1);
}

static SchedulerLimits wanted_limits(const Roles *roles, Role role) {
    const Job *job = roles->job;
    SchedulerLimits limits = {.length = outline_length(roles->outline, job, role),
                              .prefill_tokens = job->rollout.prefill_tokens,
                              .parks = job_has_turns(job)};
    limits.pages = scheduler_least_pages(limits.length);
    if (role == ROLE_ROLLOUT) {
        widen_for(&limits, roles, role, (1 + (int64_t)job->rollout.max_lag) * job->rollout.prompts,
                  job->rollout.group);
        widen_for(&limits, roles, role, roles->outline->eval_prompts, job->eval.samples);
    } else {
        widen_for(&limits, roles, role, job->rollout.prompts, job_role_samples(job, role));
    }
    if (job->rollout.kv_tokens != JOB_AUTO)
        limits.pages = job->rollout.kv_tokens / PAGE_TOKENS;
    if (limits.prefill_tokens == JOB_AUTO)
        limits.prefill_tokens = roles->device->kind == DEVICE_CUDA ? 8192 : 1024;
    return limits;
}

static double gib(size_t bytes) {
    return (double)bytes / (1 << 30);
}

// An earlier role that has the same GEMMs, or the role itself.
static Role first_alike(const Roles *roles, Role role) {
    const Model *model = &roles->models[role];
    Role other = 0;
    while (!roles_holds(roles, other) || roles->models[other].config != model->config ||
           model_shards(&roles->models[other]) != model_shards(model) ||
           !roles->models[other].adapters != !model->adapters)
        other++;
    return other;
}

// A CPU's kernels are Baton's own, and need no trial.
bool roles_check_invariance(Roles *roles, Error *error) {
    if (roles->job->numerics != JOB_NUMERICS_EXACT || roles->device->kind == DEVICE_CPU)
        return true;
    roles_lay_out(roles, (Arena){0});
    int32_t rows[ROLE_COUNT] = {0}, trained_rows[ROLE_COUNT] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (!roles_holds(roles, role))
            continue;
        Role tried = first_alike(roles, role);
        int32_t micro_tokens = outline_micro_tokens(roles->outline, role);
        rows[tried] = LARGER(rows[tried], LARGER(micro_tokens, roles->engines[role].activations.limits.rows));
        if (role_is_trained(role))
            trained_rows[tried] = micro_tokens;
    }
    bool ok = true;
    for (Role role = 0; ok && role < ROLE_COUNT; role++)
        ok = rows[role] == 0 || model_is_invariant(&roles->models[role], rows[role], trained_rows[role]);
    roles_forget_layout(roles);
    return ok || error_set(error,
                           "%s, on %s, gives a GEMM other bits in another batch or layout, so exact numerics "
                           "cannot hold: use another version, or set `numerics: fast`",
                           roles->device->libraries, roles->device->name);
}

// Gives up KV pages until the sampler fits, or has only what one sample needs.
static void fit_pages(Roles *roles, Role role, size_t wanted, size_t available) {
    if (wanted <= available || !roles_samples(roles, role) || roles->job->rollout.kv_tokens != JOB_AUTO)
        return;
    SchedulerLimits *limits = &roles->plan.limits[role];
    size_t page_bytes = PAGE_TOKENS * activations_slot_bytes(&roles->models[role]);
    int64_t excess = (int64_t)CEIL_DIV(wanted - available, page_bytes) + 1;
    limits->pages = (int32_t)LARGER(limits->pages - excess, scheduler_least_pages(limits->length));
}

static int32_t most_layers(const Roles *roles, Role role) {
    return most_recomputed(&assets_source(roles->assets, role)->config);
}

// Each layer that is recomputed saves the same bytes, so a dry run of the most tells how many it takes.
static void fit_layers(Roles *roles, Role role, size_t wanted, size_t available) {
    if (wanted <= available || !roles_trains(roles, role) || roles->job->trainer.recompute != JOB_AUTO)
        return;
    int32_t most = roles->plan.recomputed[role] = most_layers(roles, role);
    size_t least = dry_run(roles).passes[role];
    if (least < available)
        roles->plan.recomputed[role] -= (int32_t)((available - least) * (size_t)most / (wanted - least));
}

static MemoryPlan wanted_plan(const Roles *roles, Offload offload) {
    MemoryPlan plan = {.offload = offload};
    int32_t asked = roles->job->trainer.recompute;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (job_role_samples(roles->job, role) > 0)
            plan.limits[role] = wanted_limits(roles, role);
        if (roles_trains(roles, role) && asked != JOB_AUTO)
            plan.recomputed[role] = SMALLER(asked, most_layers(roles, role));
    }
    return plan;
}

static size_t device_room(const Roles *roles, size_t host_bytes, Budget budget) {
    return budget.device - SMALLER(offload_overhead(roles->device->kind, host_bytes), budget.device);
}

static void fit_plan(Roles *roles, Offload offload, Budget budget) {
    MemoryPlan *plan = &roles->plan;
    *plan = wanted_plan(roles, offload);
    Footprint footprint = dry_run(roles);
    size_t room = device_room(roles, footprint.host, budget);
    if (footprint.total > room) {
        for (Role role = 0; role < ROLE_COUNT; role++) {
            fit_layers(roles, role, footprint.passes[role], room);
            fit_pages(roles, role, footprint.sampling[role], room);
        }
        footprint = dry_run(roles);
    }
    plan->host_bytes = footprint.host;
    plan->model_bytes = footprint.models;
    plan->lasting_bytes = footprint.lasting;
    plan->total_bytes = footprint.total;
}

// With every completion at its limit.
static int64_t step_rows(const Roles *roles) {
    const Job *job = roles->job;
    return job->rollout.prompts *
           (roles->outline->longest_prompt + (int64_t)job->rollout.group * job->rollout.max_new_tokens);
}

static bool check_budget(const Roles *roles, Budget budget, Error *error) {
    const MemoryPlan *plan = &roles->plan;
    size_t room = device_room(roles, plan->host_bytes, budget);
    if (plan->total_bytes > room)
        return error_set(error,
                         "the model is too large: each worker needs %.1f GiB (%.1f for weights and optimizer "
                         "state, and %.1f to work in), and has %.1f GiB on %s. More workers, a higher "
                         "trainer.tp, `algorithm.kl: 0` or a lower trainer.micro_tokens need less",
                         gib(plan->total_bytes), gib(plan->lasting_bytes),
                         gib(plan->total_bytes - plan->lasting_bytes), gib(room), roles->device->name);
    return roles->device->kind == DEVICE_CPU || plan->host_bytes <= budget.host ||
           error_set(error,
                     "the host has too little memory: each worker needs %.1f GiB of it for what it offloads "
                     "from %s, and %.1f GiB are free for each. More hosts, LoRA or `trainer.moments: 8bit` "
                     "need less",
                     gib(plan->host_bytes), roles->device->name, gib(budget.host));
}

static double recomputed_tokens(const Roles *roles) {
    double tokens = (double)step_rows(roles) * roles->job->trainer.epochs, sum = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (roles->plan.recomputed[role] > 0)
            sum += tokens / roles->placement->pools[role].mesh.dp * roles->plan.recomputed[role] /
                   most_layers(roles, role);
    return sum;
}

typedef struct {
    Roles *roles;
    Budget budget;
} Trial;

static OffloadOutcome try_offload(void *context, Offload offload) {
    const Trial *trial = context;
    fit_plan(trial->roles, offload, trial->budget);
    const MemoryPlan *plan = &trial->roles->plan;
    return (OffloadOutcome){plan->total_bytes <= device_room(trial->roles, plan->host_bytes, trial->budget),
                            plan->host_bytes <= trial->budget.host, recomputed_tokens(trial->roles)};
}

// What the job has this worker offload, if `auto` means `otherwise`.
static Offload asked_offload(const Roles *roles, bool otherwise) {
    Offload asked = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        int32_t setting = job_role_offload(roles->job, role);
        if (roles_holds(roles, role) && roles_lender(roles, role, roles->rank) == role)
            *(role_is_trained(role) ? &asked.optimizer : &asked.reference) |=
                setting == JOB_AUTO ? otherwise : setting;
    }
    return asked;
}

bool roles_plan(Roles *roles, Budget budget, Error *error) {
    SchedulerLimits sampling = wanted_limits(roles, ROLE_ROLLOUT);
    int32_t least_pages = scheduler_least_pages(sampling.length);
    if (sampling.pages < least_pages)
        return error_set(error,
                         "rollout.kv_tokens is %d, but the longest prompt with its completion needs %d",
                         roles->job->rollout.kv_tokens, least_pages * PAGE_TOKENS);
    Offload least = asked_offload(roles, false),
            most = asked_offload(roles, roles->device->kind != DEVICE_CPU);
    fit_plan(roles, offload_choose(least, most, try_offload, &(Trial){roles, budget}), budget);
    return check_budget(roles, budget, error);
}
