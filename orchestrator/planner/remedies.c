#include "orchestrator/planner/remedies.h"

#include "base/integers.h"
#include "orchestrator/planner/wording.h"

#include <math.h>

enum { MOST_RANKS = 1 << 13 };

// The step's seconds, or infinity where the job does not fit, or is not lawful.
static double step_of(const Job *job, const Assumptions *assumptions, int32_t ranks) {
    JobPlan plan;
    Error ignored;
    bool fits = job_plan_make(&plan, job, assumptions, ranks, 1, &ignored) && job_plan_fits(&plan);
    double step = fits ? job_plan_best(&plan)->forecast.step : INFINITY;
    job_plan_free(&plan);
    return step;
}

static int32_t ranks_of(const JobPlan *plan) {
    return (int32_t)plan->problem.cluster.ranks.count;
}

typedef struct {
    const JobPlan *plan;
    const Assumptions *assumptions;
    Buffer *out;
    int32_t found;
} Remedies;

// Takes `change`.
static bool offer(Remedies *remedies, const Job *job, int32_t ranks, char *change) {
    double step = step_of(job, remedies->assumptions, ranks);
    if (isfinite(step)) {
        buffer_format(remedies->out, "%s\n  %s (%s a step)",
                      remedies->found++ ? "" : "\nEach of these would fit:", change,
                      phrase_seconds(step).text);
    }
    free(change);
    return isfinite(step);
}

static void offer_freedom(Remedies *remedies) {
    const JobPlan *plan = remedies->plan;
    Job job = plan->job;
    job.workers = plan->plain.workers;
    job.placement = (JobPlacement){JOB_PLACEMENT_AUTO};
    job.max_tp = job.rollout.tp = job.trainer.tp = job.reference.tp = JOB_AUTO;
    offer(remedies, &job, ranks_of(plan), string_clone("placement=auto, with max_tp and each tp on auto"));
}

// Names only the settings that the job fixes.
static void offer_memory_on_auto(Remedies *remedies) {
    Job job = remedies->plan->job;
    const struct {
        const char *key;
        int32_t *value;
    } settings[] = {
        {"trainer.recompute", &job.trainer.recompute},         {"trainer.offload", &job.trainer.offload},
        {"trainer.shard_weights", &job.trainer.shard_weights}, {"trainer.cp", &job.trainer.cp},
        {"reference.offload", &job.reference.offload},         {"rollout.kv_tokens", &job.rollout.kv_tokens}};
    Buffer change = {0};
    for (size_t i = 0; i < LENGTH(settings); i++) {
        if (*settings[i].value != JOB_AUTO)
            buffer_format(&change, "%s%s=auto", change.size ? " " : "", settings[i].key);
        *settings[i].value = JOB_AUTO;
    }
    if (change.size > 0)
        offer(remedies, &job, ranks_of(remedies->plan), string_clone(buffer_text(&change)));
    buffer_free(&change);
}

static void offer_smaller_job(Remedies *remedies) {
    const JobPlan *plan = remedies->plan;
    int32_t ranks = ranks_of(plan);
    Job job = plan->job;
    int32_t *tokens = &job.trainer.micro_tokens, least = 2048;
    for (*tokens = plan->sizes.micro_tokens; *tokens > least;) {
        *tokens = LARGER(*tokens / 2, least);
        if (offer(remedies, &job, ranks, string_format("trainer.micro_tokens=%d", *tokens)))
            break;
    }
    job = plan->job;
    job.trainer.moments = MOMENTS_8BIT;
    if (plan->job.trainer.moments != MOMENTS_8BIT)
        offer(remedies, &job, ranks, string_clone("trainer.moments=8bit, which rounds AdamW's moments"));
    job = plan->job;
    job.algorithm.kl = 0;
    if (job_needs_role(&plan->job, ROLE_REFERENCE))
        offer(remedies, &job, ranks, string_clone("algorithm.kl=0, which needs no reference"));
}

static void offer_more_devices(Remedies *remedies) {
    const JobPlan *plan = remedies->plan;
    Job job = plan->job;
    job.workers = job.max_workers = JOB_AUTO;
    if (job.placement.kind == JOB_PLACEMENT_POOLS)
        return;
    int32_t tp = model_leaves(plan->problem.roles[ROLE_TRAINER].config);
    int32_t most = SMALLER(LARGER(32 * tp, 4 * plan->plain.workers), MOST_RANKS);
    for (int32_t ranks = tp % 2 == 0 ? 2 : tp; ranks <= most; ranks *= 2)
        if (ranks > plan->plain.workers &&
            offer(remedies, &job, ranks, string_format("%d such devices", ranks)))
            return;
}

// The planner's rough figures pick the leanest placement, and a dry run of it gives the bytes.
static void describe_shortfall(const JobPlan *plan, const Assumptions *assumptions, Buffer *out) {
    Placement leanest;
    if (!isfinite(search_shortfall(&plan->problem, &leanest)))
        leanest = placement_clone(&plan->plain);
    const Cluster *cluster = &plan->problem.cluster;
    Occupancy occupancy = dry_run_placement(
        (PlannerInput){&plan->job, assumptions->assets, &plan->sizes, &plan->plain}, &leanest, cluster);
    const DeviceType *type = cluster_type(cluster, occupancy.neediest_rank);
    double memory = occupancy.lacks_host ? type->host_memory : type->memory;
    buffer_format(out, "the job does not fit: it lacks %s of %s.\nAt best (",
                  phrase_bytes(occupancy.excess).text,
                  occupancy.lacks_host ? "host memory to offload to" : "memory on a device");
    describe_placement(&leanest, out);
    buffer_format(out, "), rank %d needs %s and has %s for its roles, on %s.", occupancy.neediest_rank,
                  phrase_bytes(memory + occupancy.excess).text, phrase_bytes(memory).text, type->name);
    placement_free(&leanest);
}

void remedies_describe(const JobPlan *plan, const Assumptions *assumptions, Buffer *out) {
    describe_shortfall(plan, assumptions, out);
    Remedies remedies = {plan, assumptions, out};
    offer_freedom(&remedies);
    offer_memory_on_auto(&remedies);
    offer_smaller_job(&remedies);
    offer_more_devices(&remedies);
    if (remedies.found == 0)
        buffer_append_text(out,
                           "\nNo single change was found that would fit: it needs devices with more memory, "
                           "shorter samples or a smaller model.");
}
