#include "orchestrator/planner/advisor.h"

#include "base/integers.h"
#include "orchestrator/planner/search.h"
#include "reshard/transition/assignment.h"

#include <math.h>

enum { STEPS_AVERAGED = 16, PROPOSALS_PRICED = 3 };

static const double DRIFT = 1.1;  // the change that starts a search
static const double WITHIN = 1.1; // of the best step: other proposals that are worth a look

void advisor_free(Advisor *advisor) {
    for (size_t i = 0; i < advisor->refused.count; i++)
        placement_free(&advisor->refused.items[i]);
    free(advisor->refused.items);
    placement_free(&advisor->best.placement);
    *advisor = (Advisor){0};
}

static Advice advise_move_to(const Problem *problem, const Placement *current, const Placement *target) {
    Transition transition = transition_of(problem, current);
    Advice advice = {DECISION_MOVE, .placement = assign_shards(&transition, target)};
    advice.after = forecast(problem, &advice.placement);
    if (!placement_equal(current, &advice.placement))
        advice.price = price_move(problem, current, &advice.placement);
    return advice;
}

// Lengths swing from step to step, and the best placement over many may be the best for none of them.
static Lengths average_lengths(Advisor *advisor, Lengths step) {
    advisor->steps = SMALLER(advisor->steps + 1, STEPS_AVERAGED);
    Lengths *mean = &advisor->lengths;
    mean->prompt += (step.prompt - mean->prompt) / advisor->steps;
    mean->mean += (step.mean - mean->mean) / advisor->steps;
    mean->mean_square += (step.mean_square - mean->mean_square) / advisor->steps;
    mean->longest += (step.longest - mean->longest) / advisor->steps;
    return *mean;
}

static Conditions conditions_of(const Problem *problem, const Placement *placement) {
    Conditions conditions = {problem->work.lengths};
    for (Role role = 0; role < ROLE_COUNT; role++)
        conditions.corrections[role] = role_correction(problem, role, placement->pools[role].mesh);
    for (size_t rank = 0; rank < problem->cluster.ranks.count; rank++)
        conditions.speeds =
            conditions.speeds * 1000003 + (uint64_t)(problem->cluster.ranks.items[rank].slowdown * 64);
    return conditions;
}

static bool has_drifted(double now, double then) {
    return now > DRIFT * then || then > DRIFT * now;
}

// NULL if nothing has changed enough for another search.
static const char *find_change(const Conditions *now, const Conditions *then) {
    Lengths a = now->lengths, b = then->lengths;
    if (has_drifted(a.mean, b.mean) || has_drifted(a.longest, b.longest) ||
        has_drifted(a.prompt + a.mean, b.prompt + b.mean))
        return "lengths";
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (has_drifted(now->corrections[role], then->corrections[role]))
            return "speeds";
    return now->speeds != then->speeds ? "speeds" : NULL;
}

static bool was_refused(const Advisor *advisor, const Placement *placement) {
    for (size_t i = 0; i < advisor->refused.count; i++)
        if (placements_match(&advisor->refused.items[i], placement))
            return true;
    return false;
}

static void find_best(Advisor *advisor, const Problem *problem, const Placement *current) {
    placement_free(&advisor->best.placement);
    advisor->best = (Advice){DECISION_NONE};
    Proposals proposals = search(problem, advisor->refused.count > 0 ? WITHIN : 1);
    for (size_t i = 0; i < proposals.count && advisor->best.decision == DECISION_NONE; i++) {
        if (placements_match(&proposals.items[i].placement, current))
            break;
        advisor->best = advise_move_to(problem, current, &proposals.items[i].placement);
        if (was_refused(advisor, &advisor->best.placement)) {
            placement_free(&advisor->best.placement);
            advisor->best.decision = DECISION_NONE;
        }
    }
    proposals_free(&proposals);
}

Advice advisor_consider(Advisor *advisor, const Problem *problem, const Placement *current,
                        int32_t steps_left) {
    Problem typical = *problem;
    typical.work.lengths = average_lengths(advisor, problem->work.lengths);
    Conditions now = conditions_of(&typical, current);
    const char *trigger = find_change(&now, &advisor->searched);
    if (trigger) {
        find_best(advisor, &typical, current);
        advisor->best.trigger = trigger;
        advisor->searched = now;
    }
    Advice advice = advisor->best;
    advice.before = forecast(&typical, current);
    advice.after = advice.decision == DECISION_NONE ? advice.before : forecast(&typical, &advice.placement);
    bool gains = advice.after.excess == 0 && is_clearly_faster(advice.after.step, advice.before.step);
    advisor->steps_behind = gains ? advisor->steps_behind + 1 : 0;
    advice.horizon = SMALLER(advisor->steps_behind, steps_left);
    bool pays = gains && advice.price.seconds / advice_saving(&advice) <= advice.horizon / 2;
    if (!pays && advisor->steps_behind != 1)
        return (Advice){DECISION_NONE};
    advice.decision = pays ? DECISION_MOVE : DECISION_STAY;
    advice.placement = placement_clone(&advice.placement);
    return advice;
}

void advisor_conclude(Advisor *advisor, bool moved) {
    if (moved) {
        placement_free(&advisor->best.placement);
    } else {
        PUSH(&advisor->refused, advisor->best.placement);
        advisor->searched = (Conditions){0}; // the next best may do
    }
    advisor->best = (Advice){DECISION_NONE};
    advisor->steps_behind = 0;
}

static bool is_allowed(const Problem *problem, const Placement *placement) {
    bool allowed = placement->workers == problem->plain.workers;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Pool pool = placement->pools[role], plain = problem->plain.pools[role];
        plain.mesh = pool.mesh;
        allowed &= pool.count == 0 || (problem_allows(problem, role, pool.mesh) &&
                                       (!problem->keeps_ranks || pools_match(&pool, &plain)));
    }
    return allowed;
}

// A step, with its share of the price.
static double full_step(const Advice *advice, double steps) {
    return advice->after.excess > 0 ? INFINITY : advice->after.step + advice->price.seconds / steps;
}

static bool beats(double step, double best) {
    return isfinite(best) ? is_clearly_faster(step, best) : isfinite(step);
}

Advice advise_forced_move(const Problem *problem, const Placement *current, int32_t steps) {
    steps = LARGER(steps, 1);
    Advice best = advise_move_to(problem, current, is_allowed(problem, current) ? current : &problem->plain);
    Proposals proposals = search(problem, WITHIN);
    for (size_t i = 0; i < SMALLER(proposals.count, (size_t)PROPOSALS_PRICED); i++) {
        if (!beats(proposals.items[i].forecast.step, full_step(&best, steps)))
            break;
        Advice other = advise_move_to(problem, current, &proposals.items[i].placement);
        bool wins = beats(full_step(&other, steps), full_step(&best, steps));
        placement_free(wins ? &best.placement : &other.placement);
        best = wins ? other : best;
    }
    proposals_free(&proposals);
    best.trigger = "command";
    best.horizon = steps;
    return best;
}
