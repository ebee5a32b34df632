// Turns a job into the cost model's figures, by dry runs of each role.
#pragma once

#include "orchestrator/planner/cost/problem.h"
#include "orchestrator/planner/dry_run.h"

// The problem borrows the models, and has copies of the cluster and the plain placement. It fails
// where no placement could run the job, with nothing to free.
bool problem_make(Problem *problem, PlannerInput input, const Cluster *cluster, Lengths lengths,
                  Error *error);

// With no sizes.
RoleProfile role_profile(PlannerInput input, Role role);
Workload workload_of(PlannerInput input, Lengths lengths);

// Until a step shows otherwise, every completion is taken to reach its limit.
Lengths lengths_at_most(const Job *job, double mean_prompt);
// Of the first few dozen.
double mean_prompt_length(const Prompts *prompts);
