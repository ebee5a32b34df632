#include "reshard/planner/problem.h"

#include "base/integers.h"

#include <math.h>
#include <string.h>

Lineup lineup_clone(const Lineup *lineup) {
    Lineup clone = *lineup;
    for (Team *team = clone.teams; team < clone.teams + MAX_PARTS; team++)
        team->ranks = team->count ? CLONE(int32_t, team->ranks, team->count) : NULL;
    return clone;
}

void lineup_free(Lineup *lineup) {
    for (int32_t part = 0; part < MAX_PARTS; part++)
        free((int32_t *)lineup->teams[part].ranks);
    *lineup = (Lineup){0};
}

bool teams_equal(Team a, Team b) {
    return a.count == b.count &&
           (a.count == 0 ||
            (a.tp == b.tp && memcmp(a.ranks, b.ranks, (size_t)a.count * sizeof *a.ranks) == 0));
}

static bool have_the_same_ranks(Team a, Team b) {
    int32_t end = 0;
    for (int32_t i = 0; i < a.count; i++)
        end = LARGER(end, a.ranks[i] + 1);
    bool *in_a = NEW(bool, end), same = true;
    for (int32_t i = 0; i < a.count; i++)
        in_a[a.ranks[i]] = true;
    for (int32_t i = 0; same && i < b.count; i++)
        same = b.ranks[i] < end && in_a[b.ranks[i]];
    free(in_a);
    return same;
}

bool lineups_match(const Lineup *a, const Lineup *b) {
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        Team first = a->teams[part], second = b->teams[part];
        if (first.count != second.count ||
            (first.count > 0 && (first.tp != second.tp || !have_the_same_ranks(first, second))))
            return false;
    }
    return true;
}

// The lengths of log-normal completions, whose deviation is about half their mean.
Lengths lengths_typical(double prompt, double mean, double limit, int32_t samples) {
    const double sigma = 0.5;
    mean = SMALLER(mean, limit);
    double longest = mean * exp(sigma * sqrt(2 * log(samples)) * 0.85 - sigma * sigma / 2);
    longest = SMALLER(LARGER(longest, mean), limit);
    return (Lengths){prompt, mean, SMALLER(mean * mean * exp(sigma * sigma), mean * longest), longest};
}
