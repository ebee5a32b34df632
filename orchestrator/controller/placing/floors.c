#include "orchestrator/controller/placing/floors.h"

#include "orchestrator/controller/placing/observation.h"
#include "orchestrator/planner/brief.h"
#include "reshard/planner/floor.h"

#include <math.h>

static void add_figure(json_t *metrics, const char *kind, const char *phase, double value) {
    char name[64];
    snprintf(name, sizeof name, "time/%s/%s", kind, phase);
    if (isfinite(value) && value > 0)
        json_object_set_new(metrics, name, json_real(value));
}

void floors_add(json_t *metrics, const Run *run, const StepResult *result) {
    static const char *const names[] = {
        [PART_SAMPLES] = "rollout", [PART_SCORES] = "reference", [PART_LEARNS] = "train"};
    const double measured[] = {[PART_SAMPLES] = result->times.rollout,
                               [PART_SCORES] = result->times.reference,
                               [PART_LEARNS] = result->times.train};
    const ControllerSetup *setup = run->setup;
    if (!setup->surveys || result->batch.count == 0)
        return;
    Brief brief = {run->job, setup->train->assets, setup->outline, result->placement};
    Cluster cluster = survey_cluster(setup->surveys, setup->ranks, brief.job, brief.plain);
    Workload work = workload_of(brief, (Lengths){0});
    observe_samples(&work, result);
    Lineup lineup = lineup_of(result->placement);
    double floors[LENGTH(names)] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (lineup.teams[role].count == 0)
            continue;
        Part part = part_of(brief, role);
        floors[part.task] += floor_seconds(&cluster, &work, &part, lineup.teams[role]);
    }
    for (PartTask task = PART_SAMPLES; task <= PART_LEARNS; task++) {
        add_figure(metrics, "floor", names[task], floors[task]);
        if (task != PART_SAMPLES || !work.overlaps) // samplers that run ahead are only waited for
            add_figure(metrics, "floor_share", names[task], floors[task] / measured[task]);
    }
    cluster_free(&cluster);
}
