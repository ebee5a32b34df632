// Turns what a step showed into the planner's figures.
#pragma once

#include "orchestrator/controller/reporting/metrics.h"
#include "orchestrator/episodes/load_balancer.h"
#include "orchestrator/planner/cost/corrections.h"

// Gives the workload the step's lengths, and its share of inert samples.
void observe_samples(Workload *work, const StepResult *result);

// The seconds to score one sample that would explain how long the step waited after its last token.
double observe_env_seconds(const Workload *work, const StepResult *result, const LoadBalancer *balancer);

// Roles that share a phase of the step divide its time as `expected` does. Where sampling overlaps the rest,
// its time is that for which the samplers had work.
Timings observe_timings(const Forecast *expected, const StepResult *result, const LoadBalancer *balancer);

// Of a rank's time over its forecast, as logarithms.
typedef struct {
    double last, believed;
} Lag;

// Compares each of the sampler's replicas with what its work should have taken, and marks the ranks of
// those that keep lagging. `lags` [ranks] is what it remembers, and begins as zeros. False if a lag is far
// from that.
bool observe_slowdowns(Problem *problem, Pool sampler, const LoadBalancer *balancer, Lag *lags);

// Starts a new balancer from the speeds that the planner expects of the sampler's replicas.
void prime_balancer(LoadBalancer *balancer, const Problem *problem, Pool sampler);
