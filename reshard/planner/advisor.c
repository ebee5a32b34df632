#include "reshard/planner/advisor.h"

#include "base/integers.h"
#include "reshard/planner/assignment.h"
#include "reshard/planner/search.h"

#include <math.h>
#include <string.h>

enum { MOST_RIVALS = 16, RIVALS_A_SEARCH = 3 };

// The change that starts a search. Averages carry less noise than one step.
static const double STEP_DRIFT = 1.3, MIX_DRIFT = 1.1;

void advisor_free(Advisor *advisor) {
    for (size_t i = 0; i < advisor->rivals.count; i++)
        lineup_free(&advisor->rivals.items[i].lineup);
    free(advisor->rivals.items);
    *advisor = (Advisor){0};
}

static bool has_drifted(double now, double then, double drift) {
    return now > drift * then || then > drift * now;
}

static uint64_t digest_speeds(const Cluster *cluster) {
    uint64_t digest = 0;
    for (size_t rank = 0; rank < cluster->seats.count; rank++)
        digest = digest * 1000003 + (uint64_t)(cluster->seats.items[rank].slowdown * 64);
    return digest;
}

static Conditions conditions_of(const Problem *problem) {
    Conditions conditions = {problem->work.lengths, .speeds = digest_speeds(&problem->cluster)};
    for (int32_t part = 0; part < MAX_PARTS; part++)
        conditions.corrections[part] = problem->parts[part].correction;
    return conditions;
}

// NULL if nothing has changed enough for another search.
static const char *find_change(const Conditions *now, const Conditions *then, double drift) {
    Lengths a = now->lengths, b = then->lengths;
    if (has_drifted(a.mean, b.mean, drift) || has_drifted(a.longest, b.longest, drift) ||
        has_drifted(a.prompt + a.mean, b.prompt + b.mean, drift))
        return "lengths";
    for (int32_t part = 0; part < MAX_PARTS; part++)
        if (has_drifted(now->corrections[part], then->corrections[part], drift))
            return "speeds";
    return now->speeds != then->speeds ? "speeds" : NULL;
}

static void add_to_lead(Rival *rival, double own_step, double its_step) {
    rival->lead = fmax(0, rival->lead + own_step - its_step);
    rival->lead_of = rival->lead > 0 ? rival->lead_of + own_step : 0;
    rival->lead_steps = rival->lead > 0 ? rival->lead_steps + 1 : 0;
}

// It is credited with the steps before this one, so that being found late does not delay a move.
static Rival make_rival(const Advisor *advisor, const Problem *problem, const Lineup *lineup) {
    double own[STEPS_REMEMBERED], other[STEPS_REMEMBERED];
    recent_replay(&advisor->recent, problem, &advisor->rivals.items[0].lineup, own);
    recent_replay(&advisor->recent, problem, lineup, other);
    Rival rival = {lineup_clone(lineup), other[advisor->recent.count - 1]};
    for (int32_t step = 0; step < advisor->recent.count - 1; step++)
        add_to_lead(&rival, own[step], other[step]);
    return rival;
}

static bool promises_less(const Rival *rival, const Rival *than) {
    return rival->lead != than->lead ? rival->lead < than->lead : rival->step > than->step;
}

static void add_rival(Advisor *advisor, const Problem *problem, const Lineup *lineup) {
    Rival *rivals = advisor->rivals.items;
    size_t weakest = 0;
    for (size_t i = 0; i < advisor->rivals.count; i++) {
        if (lineups_match(&rivals[i].lineup, lineup))
            return;
        if (i > 0 && i != advisor->favourite && (!weakest || promises_less(&rivals[i], &rivals[weakest])))
            weakest = i;
    }
    Rival rival = make_rival(advisor, problem, lineup);
    if (advisor->rivals.count < MOST_RIVALS) {
        PUSH(&advisor->rivals, rival);
        return;
    }
    lineup_free(&rivals[weakest].lineup);
    rivals[weakest] = rival;
    // The one that went may have been the best for earlier conditions.
    memset(advisor->known + 1, 0, sizeof advisor->known - sizeof *advisor->known);
}

static void time_rivals(Advisor *advisor, const Problem *problem) {
    for (Rival *rival = advisor->rivals.items; rival < advisor->rivals.items + advisor->rivals.count; rival++)
        rival->step = rival->is_refused ? INFINITY : forecast(problem, &rival->lineup).step;
}

// A newcomer must be clearly faster than those that are known, or near equals would crowd them out.
static void search_for_step(Advisor *advisor, const Problem *problem) {
    Proposals proposals = search(problem, 1.15);
    for (size_t i = 0; i < SMALLER(proposals.count, (size_t)RIVALS_A_SEARCH); i++) {
        const Proposal *proposal = &proposals.items[i];
        bool has_equal = false;
        for (size_t j = 0; j < advisor->rivals.count; j++)
            has_equal |= fabs(advisor->rivals.items[j].step / proposal->forecast.step - 1) < 1e-9;
        if (!has_equal)
            add_rival(advisor, problem, &proposal->lineup);
    }
    proposals_free(&proposals);
}

// The best lineup over a mix of lengths may be the best for none of them. And where roles overlap, one step
// cannot tell apart lineups that differ only in the role that is not waited for.
static void search_for_mix(Advisor *advisor, const Problem *problem, const Problem *on_average) {
    double steps[STEPS_REMEMBERED], least = INFINITY;
    for (Rival *rival = advisor->rivals.items; rival < advisor->rivals.items + advisor->rivals.count; rival++)
        if (!rival->is_refused)
            least = fmin(least, recent_replay(&advisor->recent, problem, &rival->lineup, steps) * (1 - 1e-9));
    Proposals proposals = search(on_average, 1.15);
    const Lineup *best = NULL;
    for (size_t i = 0; i < proposals.count; i++) {
        double seconds = recent_replay(&advisor->recent, problem, &proposals.items[i].lineup, steps);
        best = seconds < least ? &proposals.items[i].lineup : best;
        least = fmin(least, seconds);
    }
    if (best)
        add_rival(advisor, problem, best);
    proposals_free(&proposals);
}

static bool is_known(const Advisor *advisor, const Conditions *conditions) {
    for (int32_t i = 0; i < SEARCHES_REMEMBERED; i++)
        if (!find_change(conditions, &advisor->known[i], STEP_DRIFT))
            return true;
    return false;
}

static void watch_step(Advisor *advisor, const Problem *problem, bool lacks_memory) {
    Conditions now = conditions_of(problem);
    if (now.speeds != advisor->searched.speeds)
        advisor->recent.count = 0; // a replay would take the ranks for having had these speeds all along
    recent_add(&advisor->recent, now.lengths);
    const char *trigger = find_change(&now, &advisor->searched, STEP_DRIFT);
    bool ran_short = lacks_memory && !advisor->lacked_memory;
    if (!trigger && !ran_short)
        return;
    advisor->trigger = trigger ? trigger : "memory";
    advisor->searched = now;
    advisor->lacked_memory = lacks_memory;
    if (!ran_short && is_known(advisor, &now))
        return;
    memmove(advisor->known + 1, advisor->known, sizeof advisor->known - sizeof *advisor->known);
    advisor->known[0] = now;
    search_for_step(advisor, problem);
}

// What is learned about TPs reorders near equals with no drift to show for it, so it also looks now and then.
static void watch_mix(Advisor *advisor, const Problem *problem) {
    Problem on_average = *problem;
    on_average.work.lengths = lengths_average(advisor->recent.lengths, advisor->recent.count);
    Conditions now = conditions_of(&on_average);
    const char *trigger = find_change(&now, &advisor->searched_mix, MIX_DRIFT);
    if (!trigger && ++advisor->steps_since_mix < STEPS_REMEMBERED)
        return;
    advisor->searched_mix = now;
    advisor->steps_since_mix = 0;
    if (advisor->recent.count == 1) // the mix is this step, which has had its search
        return;
    advisor->trigger = trigger ? trigger : advisor->trigger;
    search_for_mix(advisor, problem, &on_average);
}

static void keep_score(Advisor *advisor) {
    Rival *rivals = advisor->rivals.items;
    size_t fastest = 0;
    for (size_t i = 1; i < advisor->rivals.count; i++) {
        add_to_lead(&rivals[i], rivals[0].step, rivals[i].step);
        fastest = rivals[i].step < rivals[fastest].step ? i : fastest;
    }
    const Rival *favourite = &rivals[advisor->favourite];
    if (favourite->is_refused || is_clearly_faster(rivals[fastest].step, favourite->step)) {
        memmove(advisor->past_spells + 1, advisor->past_spells,
                sizeof advisor->past_spells - sizeof(int32_t));
        advisor->past_spells[0] = advisor->spell;
        advisor->spell = 0;
        advisor->favourite = fastest;
        advisor->has_declined = false;
    }
    advisor->spell++;
}

// What was left of the past spells that got this far. One that outlasts them all is given as long again.
static double rest_of_spell(const Advisor *advisor) {
    int32_t spells = 0, rest = 0;
    for (int32_t i = 0; i < SPELLS_REMEMBERED; i++) {
        spells += advisor->past_spells[i] >= advisor->spell;
        rest += LARGER(advisor->past_spells[i] - advisor->spell, 0);
    }
    return spells > 0 ? (double)rest / spells : advisor->spell;
}

// The rival that saved most over a time longer than spells come and go in, or the first.
static size_t steadiest_rival(const Advisor *advisor) {
    int32_t longest = 1;
    for (int32_t i = 0; i < 4; i++)
        longest = LARGER(longest, advisor->past_spells[i]);
    size_t best = 0;
    const Rival *rivals = advisor->rivals.items;
    for (size_t i = 1; i < advisor->rivals.count; i++)
        if (rivals[i].lead_steps > 2 * longest && rivals[i].lead > rivals[best].lead &&
            rivals[i].step < rivals[0].step)
            best = i;
    return best;
}

static Advice weigh(Advisor *advisor, const Problem *problem, size_t index, double saving, double horizon) {
    Rival *rival = &advisor->rivals.items[index], *own = advisor->rivals.items;
    if (!rival->is_priced) {
        Lineup assigned = assign_shards(problem, &own->lineup, &rival->lineup);
        lineup_free(&rival->lineup);
        rival->lineup = assigned;
        rival->price = price_move(problem, &own->lineup, &assigned);
        rival->is_priced = true;
    }
    bool pays = rival->price.seconds / saving <= horizon / 2;
    return (Advice){pays ? VERDICT_MOVE : VERDICT_STAY,
                    advisor->trigger,
                    rival->lineup,
                    .price = rival->price,
                    .saving = saving,
                    .horizon = horizon};
}

// With no scores where there is nothing to gain.
static Advice weigh_favourite(Advisor *advisor, const Problem *problem, int32_t steps_left) {
    double own = advisor->rivals.items[0].step, other = advisor->rivals.items[advisor->favourite].step;
    if (!is_clearly_faster(other, own))
        return (Advice){VERDICT_NONE};
    return weigh(advisor, problem, advisor->favourite, own - other, fmin(rest_of_spell(advisor), steps_left));
}

// A saving that has held for many steps is less likely to be noise, so a third of the usual will do.
static Advice weigh_steadiest(Advisor *advisor, const Problem *problem, int32_t steps_left) {
    size_t index = steadiest_rival(advisor);
    if (index == 0)
        return (Advice){VERDICT_NONE};
    const Rival *rival = &advisor->rivals.items[index];
    double step = rival->lead_of / rival->lead_steps, saving = rival->lead / rival->lead_steps;
    if (!is_clearly_faster(step - 3 * saving, step))
        return (Advice){VERDICT_NONE};
    return weigh(advisor, problem, index, saving, SMALLER(rival->lead_steps, steps_left));
}

Advice advisor_consider(Advisor *advisor, const Problem *problem, const Lineup *current, bool lacks_memory,
                        int32_t steps_left) {
    if (advisor->rivals.count == 0)
        PUSH(&advisor->rivals, (Rival){lineup_clone(current)});
    Problem hopeful = corrections_hope(problem);
    time_rivals(advisor, &hopeful);
    watch_step(advisor, &hopeful, lacks_memory);
    watch_mix(advisor, &hopeful);
    keep_score(advisor);

    Advice advice = weigh_favourite(advisor, problem, steps_left);
    if (advice.scores != VERDICT_MOVE) {
        Advice other = weigh_steadiest(advisor, problem, steps_left);
        advice = other.scores == VERDICT_MOVE ? other : advice;
    }
    if (advice.scores == VERDICT_NONE || (advice.scores == VERDICT_STAY && advisor->has_declined))
        return (Advice){VERDICT_NONE};
    advisor->has_declined |= advice.scores == VERDICT_STAY;
    advice.lineup = lineup_clone(&advice.lineup);
    advice.before = forecast(problem, current);
    advice.after = forecast(problem, &advice.lineup);
    return advice;
}

void advisor_conclude(Advisor *advisor, const Advice *advice, bool moved) {
    Rival *rivals = advisor->rivals.items;
    size_t index = 1;
    while (!lineups_match(&rivals[index].lineup, &advice->lineup))
        REQUIRE(++index < advisor->rivals.count);
    if (!moved) {
        rivals[index].is_refused = true;
        return;
    }
    Rival left = rivals[0];
    rivals[0] = rivals[index];
    rivals[index] = left;
    advisor->favourite = advisor->favourite == index ? 0
                         : advisor->favourite == 0   ? index
                                                     : advisor->favourite;
    for (size_t i = 0; i < advisor->rivals.count; i++)
        rivals[i] = (Rival){rivals[i].lineup, .is_refused = rivals[i].is_refused};
}

static Advice advise_move_to(const Problem *problem, const Lineup *current, const Lineup *target,
                             int32_t steps) {
    Advice advice = {VERDICT_MOVE, "pool", assign_shards(problem, current, target), .horizon = steps};
    advice.after = forecast(problem, &advice.lineup);
    bool stays = true;
    for (int32_t part = 0; part < MAX_PARTS; part++)
        stays &= teams_equal(current->teams[part], advice.lineup.teams[part]);
    if (!stays)
        advice.price = price_move(problem, current, &advice.lineup);
    return advice;
}

// A step, with its share of the price.
static double full_step(const Advice *advice) {
    return advice->after.excess > 0 ? INFINITY : advice->after.step + advice->price.seconds / advice->horizon;
}

static bool is_lawful(const Problem *problem, const Lineup *lineup) {
    PartSet *held = lineup_roles(problem, lineup);
    bool lawful = true;
    for (int32_t rank = 0; rank < (int32_t)problem->cluster.seats.count; rank++)
        lawful &= (held[rank] != 0) == (rank < problem->workers);
    free(held);
    for (int32_t index = 0; index < MAX_PARTS; index++) {
        const Part *part = &problem->parts[index];
        Team team = lineup->teams[index], pinned = part->pinned;
        if (part->task == PART_ABSENT)
            continue;
        lawful &= part_size(part, team.tp) && (pinned.tp == 0 || pinned.tp == team.tp);
        pinned.tp = team.tp;
        lawful &= pinned.count == 0 || lineups_match(&(Lineup){{team}}, &(Lineup){{pinned}});
    }
    return lawful;
}

static void try_target(Advice *best, const Problem *problem, const Lineup *current,
                       const Proposal *proposal) {
    double to_beat = full_step(best);
    if (isfinite(to_beat) && !is_clearly_faster(proposal->forecast.step, to_beat))
        return;
    Advice advice = advise_move_to(problem, current, &proposal->lineup, (int32_t)best->horizon);
    bool wins =
        isfinite(to_beat) ? is_clearly_faster(full_step(&advice), to_beat) : isfinite(full_step(&advice));
    lineup_free(wins ? &best->lineup : &advice.lineup);
    *best = wins ? advice : *best;
}

Advice advise_forced_move(const Problem *problem, const Lineup *current, const Lineup *usual, int32_t steps) {
    Advice best =
        advise_move_to(problem, current, is_lawful(problem, current) ? current : usual, LARGER(steps, 1));
    Proposals proposals = search(problem, 1.1);
    for (size_t i = 0; i < SMALLER(proposals.count, (size_t)RIVALS_A_SEARCH); i++)
        try_target(&best, problem, current, &proposals.items[i]);
    proposals_free(&proposals);
    return best;
}
