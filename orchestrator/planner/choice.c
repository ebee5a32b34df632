#include "orchestrator/planner/choice.h"

#include <string.h>

bool choice_is_open(const Job *job, const Placement *plain) {
    bool is_open = job->placement.kind == JOB_PLACEMENT_AUTO && plain->workers > 1;
    for (Role role = 0; role < ROLE_COUNT; role++)
        is_open |= plain->pools[role].count > 1 && plain->max_tp > 1 && job_role_tp(job, role) == JOB_AUTO;
    return is_open;
}

static void remove_proposal(Proposals *proposals, size_t index) {
    lineup_free(&proposals->items[index].lineup);
    proposals->count--;
    memmove(proposals->items + index, proposals->items + index + 1,
            (proposals->count - index) * sizeof *proposals->items);
}

// It goes in even if the planner's rough figures say that it does not fit, as the last to be tried.
static void add_plain(Proposals *proposals, const Problem *problem, const Placement *placement) {
    Lineup plain = lineup_of(placement);
    Forecast expected = forecast(problem, &plain);
    for (size_t i = proposals->count; i-- > 0;)
        if (lineups_match(&proposals->items[i].lineup, &plain))
            remove_proposal(proposals, i);
    size_t at = 0;
    while (at < proposals->count &&
           (expected.excess > 0 || is_clearly_faster(proposals->items[at].forecast.step, expected.step)))
        at++;
    PUSH(proposals, (Proposal){0});
    memmove(proposals->items + at + 1, proposals->items + at,
            (proposals->count - 1 - at) * sizeof *proposals->items);
    proposals->items[at] = (Proposal){lineup_clone(&plain), expected};
}

Choice choice_make(Brief brief, const Problem *problem, double within) {
    const double reserve = 1.25; // should the best fail its dry run
    Choice choice = {search(problem, within > reserve ? within : reserve)};
    Proposals *proposals = &choice.proposals;
    add_plain(proposals, problem, brief.plain);
    while (proposals->count > 0) {
        choice.placement = placement_of(&proposals->items[0].lineup, brief.plain);
        choice.occupancy = dry_run_placement(brief, &choice.placement, &problem->cluster);
        if (choice.occupancy.excess == 0)
            break;
        placement_free(&choice.placement);
        remove_proposal(proposals, 0);
    }
    for (size_t i = proposals->count; i-- > 1;) {
        const Forecast *other = &proposals->items[i].forecast;
        if (other->excess > 0 || other->step > within * proposals->items[0].forecast.step)
            remove_proposal(proposals, i);
    }
    return choice;
}

void choice_free(Choice *choice) {
    proposals_free(&choice->proposals);
    placement_free(&choice->placement);
}
