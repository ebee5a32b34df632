#include "orchestrator/worker/memory_plan.h"

#include "model/invariance.h"

static Footprint dry_run(Worker *worker) {
    Footprint footprint = worker_lay_out(worker, (Arena){0});
    worker_forget_layout(worker);
    return footprint;
}

// What this worker's share of a batch needs for no sample to wait.
static void widen_for(SchedulerLimits *limits, const Worker *worker, Role role, int64_t prompts,
                      int32_t group) {
    const Job *job = worker->job;
    int64_t most = job->rollout.max_sequences;
    if (most == JOB_AUTO)
        most = worker->device->kind == DEVICE_CUDA ? 1024 : 256;
    // A replica that is faster than the others gets more than an even share.
    int64_t even = CEIL_DIV(prompts, worker->placement->pools[role].mesh.dp);
    int64_t groups = SMALLER(2 * even, prompts), sequences = SMALLER(groups * group, most);
    // Samples that wait for tools hold pages, but no place in the batch.
    int64_t holders = limits->parks ? SMALLER(groups * group, 4 * most) : sequences;
    int64_t prefixes = worker->sizes->has_observations ? holders : SMALLER(groups, holders);
    // The extra page of each sample is the scheduler's headroom.
    int64_t pages = prefixes * CEIL_DIV(worker->sizes->longest_prompt, PAGE_TOKENS) +
                    holders * (CEIL_DIV(job->rollout.max_new_tokens, PAGE_TOKENS) + 1);
    limits->sequences = (int32_t)LARGER(limits->sequences, sequences);
    limits->pages = (int32_t)SMALLER(LARGER(limits->pages, pages), INT32_MAX / PAGE_TOKENS - 1);
}

static SchedulerLimits wanted_limits(const Worker *worker, Role role) {
    const Job *job = worker->job;
    SchedulerLimits limits = {.length = job_sizes_length(worker->sizes, job, role),
                              .prefill_tokens = job->rollout.prefill_tokens,
                              .parks = job_has_turns(job)};
    limits.pages = scheduler_least_pages(limits.length);
    if (role == ROLE_ROLLOUT) {
        widen_for(&limits, worker, role, (1 + (int64_t)job->rollout.max_lag) * job->rollout.prompts,
                  job->rollout.group);
        widen_for(&limits, worker, role, worker->sizes->eval_prompts, job->eval.samples);
    } else {
        widen_for(&limits, worker, role, job->rollout.prompts, job_role_samples(job, role));
    }
    if (job->rollout.kv_tokens != JOB_AUTO)
        limits.pages = job->rollout.kv_tokens / PAGE_TOKENS;
    if (limits.prefill_tokens == JOB_AUTO)
        limits.prefill_tokens = worker->device->kind == DEVICE_CUDA ? 8192 : 1024;
    return limits;
}

static double gib(size_t bytes) {
    return (double)bytes / (1 << 30);
}

// An earlier role that has the same GEMMs, or the role itself.
static Role first_alike(const Worker *worker, Role role) {
    const Model *model = &worker->models[role];
    Role other = 0;
    while (!worker_holds(worker, other) || worker->models[other].config != model->config ||
           model_shards(&worker->models[other]) != model_shards(model) ||
           !worker->models[other].adapters != !model->adapters)
        other++;
    return other;
}

// A CPU's kernels are Baton's own, and need no trial.
bool worker_check_invariance(Worker *worker, Error *error) {
    if (worker->job->numerics != JOB_NUMERICS_EXACT || worker->device->kind == DEVICE_CPU)
        return true;
    worker_lay_out(worker, (Arena){0});
    int32_t rows[ROLE_COUNT] = {0}, trained_rows[ROLE_COUNT] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (!worker_holds(worker, role))
            continue;
        Role tried = first_alike(worker, role);
        int32_t micro_tokens = worker->sizes->micro_tokens;
        rows[tried] =
            LARGER(rows[tried], LARGER(micro_tokens, worker->engines[role].activations.limits.rows));
        if (role_is_trained(role))
            trained_rows[tried] = micro_tokens;
    }
    bool ok = true;
    for (Role role = 0; ok && role < ROLE_COUNT; role++)
        ok = rows[role] == 0 || model_is_invariant(&worker->models[role], rows[role], trained_rows[role]);
    worker_forget_layout(worker);
    return ok || error_set(error,
                           "%s, on %s, gives a GEMM other bits in another batch or layout, so exact numerics "
                           "cannot hold: use another version, or set `numerics: fast`",
                           worker->device->libraries, worker->device->name);
}

// Gives up KV pages until the sampler fits, or has only what one sample needs.
static void fit_pages(Worker *worker, Role role, size_t wanted, size_t available) {
    if (wanted <= available || !worker_samples(worker, role) || worker->job->rollout.kv_tokens != JOB_AUTO)
        return;
    SchedulerLimits *limits = &worker->plan.limits[role];
    size_t page_bytes = PAGE_TOKENS * activations_slot_bytes(&worker->models[role]);
    int64_t excess = (int64_t)CEIL_DIV(wanted - available, page_bytes) + 1;
    limits->pages = (int32_t)LARGER(limits->pages - excess, scheduler_least_pages(limits->length));
}

static int32_t most_layers(const Worker *worker, Role role) {
    return most_recomputed(&assets_source(worker->assets, role)->config);
}

// Each layer that is recomputed saves the same bytes, so a dry run of the most tells how many it takes.
static void fit_layers(Worker *worker, Role role, size_t wanted, size_t available) {
    if (wanted <= available || !worker_trains(worker, role) || worker->job->trainer.recompute != JOB_AUTO)
        return;
    int32_t most = worker->plan.recomputed[role] = most_layers(worker, role);
    size_t least = dry_run(worker).passes[role];
    if (least < available)
        worker->plan.recomputed[role] -= (int32_t)((available - least) * (size_t)most / (wanted - least));
}

static MemoryPlan wanted_plan(const Worker *worker, Offload offload) {
    MemoryPlan plan = {.offload = offload};
    int32_t asked = worker->job->trainer.recompute;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (job_role_samples(worker->job, role) > 0)
            plan.limits[role] = wanted_limits(worker, role);
        if (worker_trains(worker, role) && asked != JOB_AUTO)
            plan.recomputed[role] = SMALLER(asked, most_layers(worker, role));
    }
    return plan;
}

static size_t device_room(const Worker *worker, size_t host_bytes, Budget budget) {
    return budget.device - SMALLER(offload_overhead(worker->device->kind, host_bytes), budget.device);
}

static void fit_plan(Worker *worker, Offload offload, Budget budget) {
    MemoryPlan *plan = &worker->plan;
    *plan = wanted_plan(worker, offload);
    Footprint footprint = dry_run(worker);
    size_t room = device_room(worker, footprint.host, budget);
    if (footprint.total > room) {
        for (Role role = 0; role < ROLE_COUNT; role++) {
            fit_layers(worker, role, footprint.passes[role], room);
            fit_pages(worker, role, footprint.sampling[role], room);
        }
        footprint = dry_run(worker);
    }
    plan->host_bytes = footprint.host;
    plan->model_bytes = footprint.models;
    plan->lasting_bytes = footprint.lasting;
    plan->total_bytes = footprint.total;
}

// With every completion at its limit.
static int64_t step_rows(const Worker *worker) {
    const Job *job = worker->job;
    return job->rollout.prompts *
           (worker->sizes->longest_prompt + (int64_t)job->rollout.group * job->rollout.max_new_tokens);
}

static bool check_budget(const Worker *worker, Budget budget, Error *error) {
    const MemoryPlan *plan = &worker->plan;
    size_t room = device_room(worker, plan->host_bytes, budget);
    if (plan->total_bytes > room)
        return error_set(error,
                         "the model is too large: each worker needs %.1f GiB (%.1f for weights and optimizer "
                         "state, and %.1f to work in), and has %.1f GiB on %s. More workers, a higher "
                         "trainer.tp, `algorithm.kl: 0` or a lower trainer.micro_tokens need less",
                         gib(plan->total_bytes), gib(plan->lasting_bytes),
                         gib(plan->total_bytes - plan->lasting_bytes), gib(room), worker->device->name);
    return worker->device->kind == DEVICE_CPU || plan->host_bytes <= budget.host ||
           error_set(error,
                     "the host has too little memory: each worker needs %.1f GiB of it for what it offloads "
                     "from %s, and %.1f GiB are free for each. More hosts, LoRA or `trainer.moments: 8bit` "
                     "need less",
                     gib(plan->host_bytes), worker->device->name, gib(budget.host));
}

static double recomputed_tokens(const Worker *worker) {
    double tokens = (double)step_rows(worker) * worker->job->trainer.epochs, sum = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (worker->plan.recomputed[role] > 0)
            sum += tokens / worker->placement->pools[role].mesh.dp * worker->plan.recomputed[role] /
                   most_layers(worker, role);
    return sum;
}

typedef struct {
    Worker *worker;
    Budget budget;
} Trial;

static OffloadOutcome try_offload(void *context, Offload offload) {
    const Trial *trial = context;
    fit_plan(trial->worker, offload, trial->budget);
    const MemoryPlan *plan = &trial->worker->plan;
    return (OffloadOutcome){plan->total_bytes <= device_room(trial->worker, plan->host_bytes, trial->budget),
                            plan->host_bytes <= trial->budget.host, recomputed_tokens(trial->worker)};
}

// What the job has this worker offload, if `auto` means `otherwise`.
static Offload asked_offload(const Worker *worker, bool otherwise) {
    Offload asked = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        int32_t setting = job_role_offload(worker->job, role);
        if (worker_holds(worker, role) && worker_lender(worker, role, worker->rank) == role)
            *(role_is_trained(role) ? &asked.optimizer : &asked.frozen) |=
                setting == JOB_AUTO ? otherwise : setting;
    }
    return asked;
}

bool worker_plan_memory(Worker *worker, Budget budget, Error *error) {
    SchedulerLimits sampling = wanted_limits(worker, ROLE_ROLLOUT);
    int32_t least_pages = scheduler_least_pages(sampling.length);
    if (sampling.pages < least_pages)
        return error_set(error,
                         "rollout.kv_tokens is %d, but the longest prompt with its completion needs %d",
                         worker->job->rollout.kv_tokens, least_pages * PAGE_TOKENS);
    Offload least = asked_offload(worker, false),
            most = asked_offload(worker, worker->device->kind != DEVICE_CPU);
    fit_plan(worker, offload_choose(least, most, try_offload, &(Trial){worker, budget}), budget);
    return check_budget(worker, budget, error);
}
