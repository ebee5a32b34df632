#include "orchestrator/controller/placing/observation.h"

#include <math.h>

void observe_samples(Workload *work, const StepResult *result) {
    const EpisodeBatch *batch = &result->batch;
    Lengths sum = {0};
    for (const Episode *episode = batch->episodes; episode < batch->episodes + batch->count; episode++) {
        double length = LARGER(episode->completion_length, 1);
        sum = (Lengths){sum.prompt + episode->prompt_length, sum.mean + length,
                        sum.mean_square + length * length, fmax(sum.longest, length)};
    }
    double count = batch->count;
    work->lengths = (Lengths){sum.prompt / count, sum.mean / count, sum.mean_square / count, sum.longest};
    work->inert = result->learned.inert.samples / work->epochs / count;
}

static double busiest_seconds(const LoadBalancer *balancer) {
    double seconds = 0;
    for (int32_t replica = 0; replica < balancer->count; replica++)
        seconds = fmax(seconds, balancer->replicas[replica].last.seconds);
    return seconds;
}

double observe_env_seconds(const Workload *work, const StepResult *result, const LoadBalancer *balancer) {
    if (work->overlaps) // the wait for rewards cannot be told from the wait for samplers
        return 0;
    double sampling = busiest_seconds(balancer);
    return env_seconds_behind(work, sampling, fmax(result->times.rollout - sampling, 0));
}

// Samplers that run ahead may have done more or less than a step's work meanwhile.
static double sampling_beside_others(const EpisodeBatch *batch, const LoadBalancer *balancer) {
    double wanted = 0, done = 0;
    for (int32_t i = 0; i < batch->count; i++)
        wanted += episode_sampled_length(&batch->episodes[i]);
    for (int32_t replica = 0; replica < balancer->count; replica++)
        done += (double)balancer->replicas[replica].last.tokens;
    return done > 0 ? busiest_seconds(balancer) * wanted / done : 0;
}

Timings observe_timings(const Forecast *expected, const StepResult *result, const LoadBalancer *balancer) {
    StepTimes times = result->times;
    double sampling = expected->overlaps ? sampling_beside_others(&result->batch, balancer) : times.rollout;
    const double measured[] = {
        [KIND_SAMPLER] = sampling, [KIND_SCORER] = times.reference, [KIND_LEARNER] = times.train};
    double totals[LENGTH(measured)] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++)
        totals[role_table[role].kind] += expected->seconds[role];
    Timings timings = {.sync = times.sync};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        RoleKind kind = role_table[role].kind;
        if (expected->seconds[role] > 0)
            timings.seconds[role] = measured[kind] * expected->seconds[role] / totals[kind];
    }
    return timings;
}

static int compare_reals(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

// The logarithm of each replica's time over its forecast, less that of the typical one. NaN where it
// cannot be told: for a replica that had no work, or for one that has none to compare with.
static double *find_lags(const Problem *problem, Pool sampler, const LoadBalancer *balancer) {
    double *lags = NEW(double, balancer->count), *sorted = NEW(double, balancer->count);
    size_t measured = 0;
    for (int32_t replica = 0; replica < balancer->count; replica++) {
        ReplicaWork done = balancer->replicas[replica].last;
        lags[replica] = NAN;
        if (done.tokens > 0 && done.seconds > 0)
            sorted[measured++] = lags[replica] = log(
                done.seconds / replica_seconds(problem, sampler, replica, (double)done.tokens, done.longest));
    }
    qsort(sorted, measured, sizeof *sorted, compare_reals);
    for (int32_t replica = 0; replica < balancer->count; replica++)
        lags[replica] -= measured > 1 ? sorted[(measured - 1) / 2] : NAN;
    free(sorted);
    return lags;
}

// A mark changes only for a large difference, since each change starts a search.
static double mark(double slowdown, double lag) {
    double seen = exp(lag);
    if (seen < (slowdown > 1 ? 1.25 : 1.6))
        return 1;
    return seen > 1.3 * slowdown || slowdown > 1.3 * seen ? round(2 * seen) / 2 : slowdown;
}

// A replica that lags much may get no more work, so its last measurement stands until there is another. That
// fades, so that the rank gets another chance in time.
bool observe_slowdowns(Problem *problem, Pool sampler, const LoadBalancer *balancer, Lag *lags) {
    const double gain = 0.4, memory = 0.995, most_at_once = 4; // more may be one stall
    double *found = find_lags(problem, sampler, balancer);
    bool is_settled = true;
    for (int32_t member = 0; member < sampler.count; member++) {
        Lag *lag = &lags[sampler.ranks[member]];
        if (!isnan(found[mesh_coordinate(sampler.mesh, member, AXIS_DP)]))
            lag->last = fmin(found[mesh_coordinate(sampler.mesh, member, AXIS_DP)],
                             lag->believed + log(most_at_once));
    }
    for (size_t rank = 0; rank < problem->cluster.ranks.count; rank++) {
        RankDevice *device = &problem->cluster.ranks.items[rank];
        Lag *lag = &lags[rank];
        is_settled &= fabs(lag->last - lag->believed) < log(2);
        lag->believed += gain * (lag->last - lag->believed);
        lag->last *= memory;
        device->slowdown = mark(device->slowdown, lag->believed);
    }
    free(found);
    return is_settled;
}

void prime_balancer(LoadBalancer *balancer, const Problem *problem, Pool sampler) {
    const Workload *work = &problem->work;
    double tokens = ceil((double)work->prompts / balancer->count) * work->group * work->lengths.mean,
           first = 0;
    for (int32_t replica = 0; replica < balancer->count; replica++) {
        double slowdown = 1;
        for (int32_t shard = 0; shard < mesh_shards(sampler.mesh); shard++)
            slowdown = fmax(slowdown, problem->cluster.ranks
                                          .items[sampler.ranks[replica * mesh_shards(sampler.mesh) + shard]]
                                          .slowdown);
        double seconds = slowdown * replica_seconds(problem, sampler, replica, tokens, work->lengths.longest);
        first = replica == 0 ? seconds : first;
        balancer->replicas[replica].log_speed = log(first / seconds);
    }
}
