// Joins a job to the planner, in which part r is role r.
#pragma once

#include "orchestrator/data/outline.h"
#include "reshard/planner/problem.h"

// What a plan is made for.
typedef struct {
    const Job *job;
    const Assets *assets;
    const Outline *outline;
    const Placement *plain; // from placement_make: it settles the workers, max_tp and each pool's device
} Brief;

// The problem borrows from the brief, and has a copy of the cluster, which problem_free releases. It fails
// where no placement could run the job, with nothing to free.
bool problem_make(Problem *problem, Brief brief, const Cluster *cluster, Lengths lengths, Error *error);
void problem_free(Problem *problem);

PartTask role_task(Role role);
// With no sizes, and nothing pinned.
Part part_of(Brief brief, Role role);
Workload workload_of(Brief brief, Lengths lengths);

// Until a step shows otherwise, every completion is taken to reach its limit.
Lengths lengths_at_most(const Job *job, double mean_prompt);
// Of the first few dozen.
double mean_prompt_length(const Prompts *prompts);

// It borrows the placement's ranks.
Lineup lineup_of(const Placement *placement);
// For placement_free.
Placement placement_of(const Lineup *lineup, const Placement *plain);
