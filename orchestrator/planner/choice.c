#include "orchestrator/planner/choice.h"

#include <string.h>

bool choice_is_open(PlannerInput input) {
    const Job *job = input.job;
    bool is_open = job->placement.kind == JOB_PLACEMENT_AUTO && input.plain->workers > 1;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        bool has_tps = job_role_tp(job, role) == JOB_AUTO &&
                       placement_tp_cap(job, &assets_source(input.assets, role)->config) > 1;
        bool has_forms =
            role_is_trained(role) && (job->trainer.shard_weights == JOB_AUTO || job->trainer.cp == JOB_AUTO);
        is_open |= (has_tps && input.plain->pools[role].count > 1) ||
                   (has_forms && input.plain->pools[role].mesh.dp > 1);
    }
    return is_open;
}

static void remove_proposal(Proposals *proposals, size_t index) {
    placement_free(&proposals->items[index].placement);
    proposals->count--;
    memmove(proposals->items + index, proposals->items + index + 1,
            (proposals->count - index) * sizeof *proposals->items);
}

// It goes in even if the planner's rough figures say that it does not fit, as the last to be tried.
static void add_plain(Proposals *proposals, const Problem *problem) {
    Forecast expected = forecast(problem, &problem->plain);
    for (size_t i = proposals->count; i-- > 0;)
        if (placements_match(&proposals->items[i].placement, &problem->plain))
            remove_proposal(proposals, i);
    size_t at = 0;
    while (at < proposals->count &&
           (expected.excess > 0 || is_clearly_faster(proposals->items[at].forecast.step, expected.step)))
        at++;
    PUSH(proposals, (Proposal){0});
    memmove(proposals->items + at + 1, proposals->items + at,
            (proposals->count - 1 - at) * sizeof *proposals->items);
    proposals->items[at] = (Proposal){placement_clone(&problem->plain), expected};
}

Choice choice_make(PlannerInput input, const Problem *problem, double within) {
    const double reserve = 1.25; // should the best fail its dry run
    Choice choice = {search(problem, within > reserve ? within : reserve)};
    Proposals *proposals = &choice.proposals;
    add_plain(proposals, problem);
    while (proposals->count > 0) {
        choice.occupancy = dry_run_placement(input, &proposals->items[0].placement, &problem->cluster);
        if (choice.occupancy.excess == 0)
            break;
        remove_proposal(proposals, 0);
    }
    for (size_t i = proposals->count; i-- > 1;) {
        const Forecast *other = &proposals->items[i].forecast;
        if (other->excess > 0 || other->step > within * proposals->items[0].forecast.step)
            remove_proposal(proposals, i);
    }
    return choice;
}
