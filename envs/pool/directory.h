// Where each reward and tool runs, from what the workers offered when they were ready.
#pragma once

#include "envs/catalog.h"
#include "envs/pool/call.h"
#include "envs/pool/plan.h"

typedef struct {
    const ServicePlans *plans;
    json_t *const *offers; // [plans->count] their `ready` messages
} Directory;

// False unless `offer` is a well-formed `ready` for the plan. The error is a worker's own, if it sent one.
bool offer_check(const json_t *offer, const ServicePlan *plan, Error *error);

// The rest need checked offers. This refuses two tools of one name; free the catalog after a failure too.
bool directory_make_catalog(const Directory *directory, const EnvSpec *spec, Catalog *catalog, Error *error);

Destination directory_reward(const Directory *directory, const RewardSpec *reward);
// For opening and closing one of the job's environments.
Destination directory_environment(const Directory *directory, int32_t environment);
// `environment` is the episode's, or -1. False if there is no such tool.
bool directory_tool(const Directory *directory, int32_t environment, const char *name, Destination *out);
