#include "orchestrator/controller/placing/floors.h"

#include "orchestrator/controller/placing/observation.h"
#include "orchestrator/planner/cost/floor.h"
#include "orchestrator/planner/profile.h"

#include <math.h>

static void add_figure(json_t *metrics, const char *kind, const char *phase, double value) {
    char name[64];
    snprintf(name, sizeof name, "time/%s/%s", kind, phase);
    if (isfinite(value) && value > 0)
        json_object_set_new(metrics, name, json_real(value));
}

void floors_add(json_t *metrics, const Run *run, const StepResult *result) {
    static const char *const names[] = {
        [KIND_SAMPLER] = "rollout", [KIND_SCORER] = "reference", [KIND_LEARNER] = "train"};
    const double measured[] = {[KIND_SAMPLER] = result->times.rollout,
                               [KIND_SCORER] = result->times.reference,
                               [KIND_LEARNER] = result->times.train};
    const ControllerSetup *setup = run->setup;
    if (!setup->surveys || result->batch.count == 0)
        return;
    PlannerInput input = {run->job, setup->train->assets, setup->sizes, result->placement};
    Cluster cluster = survey_cluster(setup->surveys, setup->ranks, input.job, input.plain);
    Workload work = workload_of(input, (Lengths){0});
    observe_samples(&work, result);
    double floors[LENGTH(names)] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (result->placement->pools[role].count == 0)
            continue;
        RoleProfile profile = role_profile(input, role);
        floors[role_table[role].kind] +=
            floor_seconds(&cluster, &work, role, &profile, result->placement->pools[role]);
    }
    for (RoleKind kind = KIND_SAMPLER; kind <= KIND_LEARNER; kind++) {
        add_figure(metrics, "floor", names[kind], floors[kind]);
        if (kind != KIND_SAMPLER || !work.overlaps) // samplers that run ahead are only waited for
            add_figure(metrics, "floor_share", names[kind], floors[kind] / measured[kind]);
    }
    cluster_free(&cluster);
}
