#include "reshard/planner/advisor.h"

#include "base/integers.h"
#include "reshard/planner/assignment.h"
#include "reshard/planner/search.h"

#include <math.h>
#include <string.h>

enum { MOST_RIVALS = 16, RIVALS_A_SEARCH = 3 };

void advisor_free(Advisor *advisor) {
    for (size_t i = 0; i < advisor->rivals.count; i++)
        lineup_free(&advisor->rivals.items[i].lineup);
    free(advisor->rivals.items);
    *advisor = (Advisor){0};
}

static bool has_drifted(double now, double then) {
    const double drift = 1.3;
    return now > drift * then || then > drift * now;
}

static uint64_t digest_speeds(const Cluster *cluster) {
    uint64_t digest = 0;
    for (size_t rank = 0; rank < cluster->seats.count; rank++)
        digest = digest * 1000003 + (uint64_t)(cluster->seats.items[rank].slowdown * 64);
    return digest;
}

// NULL if nothing has changed enough for another search.
static const char *find_trigger(const Advisor *advisor, const Problem *problem, bool lacks_memory) {
    Lengths now = problem->work.lengths, then = advisor->lengths;
    if (has_drifted(now.mean, then.mean) || has_drifted(now.longest, then.longest) ||
        has_drifted(now.prompt + now.mean, then.prompt + then.mean))
        return "lengths";
    if (lacks_memory && !advisor->lacked_memory)
        return "memory";
    for (int32_t part = 0; part < MAX_PARTS; part++)
        if (has_drifted(problem->parts[part].correction, advisor->corrections[part]))
            return "speeds";
    return digest_speeds(&problem->cluster) != advisor->speeds ? "speeds" : NULL;
}

static void add_rival(Advisor *advisor, const Proposal *proposal) {
    size_t slowest = 0;
    for (size_t i = 0; i < advisor->rivals.count; i++) {
        const Rival *rival = &advisor->rivals.items[i];
        if (lineups_match(&rival->lineup, &proposal->lineup))
            return;
        if (i > 0 && i != advisor->favourite &&
            (!slowest || rival->step > advisor->rivals.items[slowest].step))
            slowest = i;
    }
    Rival rival = {lineup_clone(&proposal->lineup), proposal->forecast.step};
    if (advisor->rivals.count < MOST_RIVALS) {
        PUSH(&advisor->rivals, rival);
        return;
    }
    lineup_free(&advisor->rivals.items[slowest].lineup);
    advisor->rivals.items[slowest] = rival;
}

static void time_rivals(Advisor *advisor, const Problem *problem) {
    for (Rival *rival = advisor->rivals.items; rival < advisor->rivals.items + advisor->rivals.count; rival++)
        rival->step = rival->is_refused ? INFINITY : forecast(problem, &rival->lineup).step;
}

// A newcomer must be clearly faster than those that are known, or near equals would crowd them out.
static void look_again(Advisor *advisor, const Problem *problem, const char *trigger, bool lacks_memory) {
    advisor->trigger = trigger;
    advisor->lengths = problem->work.lengths;
    advisor->speeds = digest_speeds(&problem->cluster);
    advisor->lacked_memory = lacks_memory;
    for (int32_t part = 0; part < MAX_PARTS; part++)
        advisor->corrections[part] = problem->parts[part].correction;
    Proposals proposals = search(problem, 1.15);
    for (size_t i = 0; i < SMALLER(proposals.count, (size_t)RIVALS_A_SEARCH); i++) {
        const Proposal *proposal = &proposals.items[i];
        bool has_equal = false;
        for (size_t j = 0; j < advisor->rivals.count; j++)
            has_equal |= fabs(advisor->rivals.items[j].step / proposal->forecast.step - 1) < 1e-9;
        if (!has_equal)
            add_rival(advisor, proposal);
    }
    proposals_free(&proposals);
}

static void keep_score(Advisor *advisor) {
    Rival *rivals = advisor->rivals.items;
    size_t fastest = 0;
    for (size_t i = 1; i < advisor->rivals.count; i++) {
        rivals[i].lead = fmax(0, rivals[i].lead + rivals[0].step - rivals[i].step);
        rivals[i].lead_steps = rivals[i].lead > 0 ? rivals[i].lead_steps + 1 : 0;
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

// With no verdict where there is nothing to gain.
static Advice weigh(Advisor *advisor, const Problem *problem, size_t index, double saving, double horizon) {
    Rival *rival = &advisor->rivals.items[index], *own = advisor->rivals.items;
    if (index == 0 || !is_clearly_faster(own->step - saving, own->step))
        return (Advice){VERDICT_NONE};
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

Advice advisor_consider(Advisor *advisor, const Problem *problem, const Lineup *current, bool lacks_memory,
                        int32_t steps_left) {
    if (advisor->rivals.count == 0)
        PUSH(&advisor->rivals, (Rival){lineup_clone(current)});
    time_rivals(advisor, problem);
    const char *trigger = find_trigger(advisor, problem, lacks_memory);
    if (trigger)
        look_again(advisor, problem, trigger, lacks_memory);
    keep_score(advisor);

    const Rival *rivals = advisor->rivals.items;
    Advice advice =
        weigh(advisor, problem, advisor->favourite, rivals[0].step - rivals[advisor->favourite].step,
              fmin(rest_of_spell(advisor), steps_left));
    size_t steady = advice.verdict == VERDICT_MOVE ? 0 : steadiest_rival(advisor);
    if (steady > 0) {
        int32_t steps = rivals[steady].lead_steps;
        Advice other =
            weigh(advisor, problem, steady, rivals[steady].lead / steps, SMALLER(steps, steps_left));
        advice = other.verdict == VERDICT_MOVE ? other : advice;
    }
    if (advice.verdict == VERDICT_NONE || (advice.verdict == VERDICT_STAY && advisor->has_declined))
        return (Advice){VERDICT_NONE};
    advisor->has_declined |= advice.verdict == VERDICT_STAY;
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
