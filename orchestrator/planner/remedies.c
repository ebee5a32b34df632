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

// The next above `tp` that the model allows and the ranks could use, or 0.
static int32_t next_tp(const JobPlan *plan, int32_t tp, int32_t ranks) {
    const ModelConfig *config = plan->problem.roles[ROLE_TRAINER].config;
    while (++tp <= SMALLER(ranks, config->heads))
        if (placement_allows_tp(config, tp))
            return tp;
    return 0;
}

static int32_t ranks_on_first_host(const Cluster *cluster) {
    int32_t count = 0;
    for (size_t rank = 0; rank < cluster->ranks.count; rank++)
        count += cluster->ranks.items[rank].host == 0;
    return count;
}

// TP across hosts is not tried: it is for fitting, and never for speed.
int32_t remedies_better_max_tp(const JobPlan *plan, const Assumptions *assumptions, double *step) {
    const double least_gain = 0.05;
    int32_t best = 0, most = SMALLER(plan->plain.workers, ranks_on_first_host(&plan->problem.cluster));
    *step = job_plan_best(plan)->forecast.step;
    Job job = plan->job;
    for (job.max_tp = plan->plain.max_tp; (job.max_tp = next_tp(plan, job.max_tp, most));) {
        double other = step_of(&job, assumptions, ranks_of(plan));
        if (other < (1 - least_gain) * *step && is_clearly_faster(other, *step)) {
            *step = other;
            best = job.max_tp;
        }
    }
    return best;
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
    job.max_tp = plan->plain.max_tp;
    job.workers = plan->plain.workers;
    job.placement = (JobPlacement){JOB_PLACEMENT_AUTO};
    job.rollout.tp = job.trainer.tp = job.reference.tp = JOB_AUTO;
    offer(remedies, &job, ranks_of(plan),
          string_format("placement=auto max_tp=%d, with each tp on auto", job.max_tp));
}

// Names only the settings that the job fixes.
static void offer_memory_on_auto(Remedies *remedies) {
    Job job = remedies->plan->job;
    const struct {
        const char *key;
        int32_t *value;
    } settings[] = {{"trainer.recompute", &job.trainer.recompute},
                    {"trainer.offload", &job.trainer.offload},
                    {"reference.offload", &job.reference.offload},
                    {"rollout.kv_tokens", &job.rollout.kv_tokens}};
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
    for (job.max_tp = plan->plain.max_tp; (job.max_tp = next_tp(plan, job.max_tp, plan->plain.workers));)
        if (offer(remedies, &job, ranks, string_format("max_tp=%d", job.max_tp)))
            break;
    job = plan->job;
    int32_t *tokens = &job.trainer.micro_tokens,
            least = plan->sizes.longest_prompt + job.rollout.max_new_tokens;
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

// With the job's max_tp if any number of devices will do, and otherwise with the least that does.
static void offer_more_devices(Remedies *remedies) {
    const JobPlan *plan = remedies->plan;
    Job job = plan->job;
    job.workers = job.max_workers = JOB_AUTO;
    if (job.placement.kind == JOB_PLACEMENT_POOLS)
        return;
    for (job.max_tp = plan->plain.max_tp; job.max_tp; job.max_tp = next_tp(plan, job.max_tp, MOST_RANKS)) {
        int32_t most = SMALLER(LARGER(32 * job.max_tp, 4 * plan->plain.workers), MOST_RANKS);
        for (int32_t ranks = job.max_tp; ranks <= most; ranks *= 2) {
            if (ranks <= plan->plain.workers)
                continue;
            bool is_raised = job.max_tp > plan->plain.max_tp;
            if (offer(remedies, &job, ranks,
                      is_raised ? string_format("%d such devices, with max_tp=%d", ranks, job.max_tp)
                                : string_format("%d such devices", ranks)))
                return;
        }
    }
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
