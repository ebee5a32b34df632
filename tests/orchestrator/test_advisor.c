// Runs whose roles overlap, and whose true speeds the advisor must find out from what a controller sees.
#include "orchestrator/planner/advisor.h"
#include "orchestrator/planner/cost/corrections.h"
#include "orchestrator/planner/search.h"
#include "tests/orchestrator/problems.h"
#include "tests/support/suite.h"

#include <math.h>

enum { RANKS = 16, STEPS = 150, SPELL = 3, SHORT = 128, LONG = 1024, PROMPTS = 256 };

static Puzzle *overlapping_puzzle(int seed) {
    Puzzle *puzzle = puzzle_create((uint64_t)seed, RANKS, false);
    Problem *problem = &puzzle->problem;
    problem->work.overlaps = true;
    problem->queued_groups = problem->work.prompts = PROMPTS;
    problem->cluster.types.items[0].group_seconds = 0.01;
    return puzzle;
}

static void set_length(Problem *problem, double mean) {
    problem->work.lengths = lengths_typical(256, mean, 4096, 8 * PROMPTS);
}

static Timings timings_of(const Problem *truth, const Placement *placement) {
    Forecast real = forecast(truth, placement);
    return (Timings){{real.seconds[ROLE_ROLLOUT], real.seconds[ROLE_REFERENCE], real.seconds[ROLE_TRAINER]},
                     real.sync};
}

static Placement best_for(Problem problem, double length) {
    set_length(&problem, length);
    Proposals proposals = search(&problem, 1);
    ck_assert_uint_gt(proposals.count, 0);
    Placement best = placement_clone(&proposals.items[0].placement);
    proposals_free(&proposals);
    return best;
}

// The placement that a run ends in, if its lengths alternate between the two.
static Placement settle(Problem belief, Problem truth, double shorter, double longer) {
    Placement placement = best_for(belief, longer);
    Advisor advisor = {0};
    for (int32_t step = 0; step < STEPS; step++) {
        set_length(&truth, step / SPELL % 2 ? longer : shorter);
        belief.work.lengths = truth.work.lengths;
        Timings timings = timings_of(&truth, &placement);
        corrections_learn(&belief, &placement, &timings);
        Advice advice = advisor_consider(&advisor, &belief, &placement, 1000);
        if (advice.decision == DECISION_MOVE) {
            advisor_conclude(&advisor, true);
            corrections_learn_move(&belief.corrections, &placement, &advice.placement, 1);
            placement_free(&placement);
            placement = placement_clone(&advice.placement);
        }
        placement_free(&advice.placement);
    }
    advisor_free(&advisor);
    return placement;
}

static double time_both(Problem truth, const Placement *placement, double shorter, double longer) {
    set_length(&truth, shorter);
    double first = forecast(&truth, placement).step;
    set_length(&truth, longer);
    return first + forecast(&truth, placement).step;
}

// Against the best placements for lengths between the two.
static void check_settles_near_the_best(const Problem *belief, const Problem *truth, double shorter,
                                        double longer) {
    double least = INFINITY;
    for (int32_t i = 0; i <= 8; i++) {
        Placement other = best_for(*truth, shorter * pow(longer / shorter, i / 8.0));
        least = fmin(least, time_both(*truth, &other, shorter, longer));
        placement_free(&other);
    }
    Placement placement = settle(*belief, *truth, shorter, longer);
    ck_assert_double_le(time_both(*truth, &placement, shorter, longer) / least, 1.04);
    placement_free(&placement);
}

START_TEST(a_sampler_that_is_never_waited_for_gives_up_ranks) {
    Puzzle *puzzle = overlapping_puzzle(_i);
    Problem truth = puzzle->problem;
    truth.corrections.roles[ROLE_ROLLOUT] = log(0.7);
    check_settles_near_the_best(&puzzle->problem, &truth, LONG, LONG);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(lengths_that_alternate_lead_to_the_best_placement_for_both) {
    Puzzle *puzzle = overlapping_puzzle(_i);
    puzzle->problem.cluster.types.items[0].group_seconds = 0.5;
    Problem truth = puzzle->problem;
    truth.corrections.roles[ROLE_ROLLOUT] = log(0.8);
    check_settles_near_the_best(&puzzle->problem, &truth, SHORT, LONG);
    puzzle_free(puzzle);
}
END_TEST

// Returns the sampler's forecast after steps in which it takes `sampling` seconds, and the others `others`.
static double learn(Problem *problem, int32_t steps, double sampling, double others) {
    int32_t ranks[] = {0, 1}; // the sampler has one of its own
    Placement apart = {{pool_of(1, 1, ranks), pool_of(1, 1, ranks + 1), pool_of(1, 1, ranks + 1)}};
    for (int32_t step = 0; step < steps; step++)
        corrections_learn(problem, &apart, &(Timings){{sampling, others / 4, others * 3 / 4}});
    return forecast(problem, &apart).seconds[ROLE_ROLLOUT];
}

START_TEST(one_stall_counts_for_little) {
    Puzzle *puzzle = overlapping_puzzle(0);
    double before = learn(&puzzle->problem, 20, 10, 50);
    double after = learn(&puzzle->problem, 1, 5000, 50);
    ck_assert(after > before && after < 1.5 * before);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(a_placement_that_was_refused_is_not_advised_again) {
    Puzzle *puzzle = overlapping_puzzle(0);
    Problem *problem = &puzzle->problem;
    problem->cluster.types.items[0].memory *= 10;
    problem->cluster.ranks.items[RANKS - 1].slowdown = 8;
    Advisor advisor = {0};
    VECTOR(Placement) refused = {0};
    for (int32_t step = 0; step < 20; step++) {
        Advice advice = advisor_consider(&advisor, problem, &problem->plain, 1000);
        if (advice.decision != DECISION_MOVE) {
            placement_free(&advice.placement);
            continue;
        }
        for (size_t i = 0; i < refused.count; i++)
            ck_assert(!placements_match(&refused.items[i], &advice.placement));
        PUSH(&refused, advice.placement);
        advisor_conclude(&advisor, false);
    }
    ck_assert_uint_gt(refused.count, 1); // the next best is tried
    for (size_t i = 0; i < refused.count; i++)
        placement_free(&refused.items[i]);
    free(refused.items);
    advisor_free(&advisor);
    puzzle_free(puzzle);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("advisor");
    tcase_add_loop_test(tests, a_sampler_that_is_never_waited_for_gives_up_ranks, 0, 4);
    tcase_add_loop_test(tests, lengths_that_alternate_lead_to_the_best_placement_for_both, 0, 4);
    tcase_add_test(tests, one_stall_counts_for_little);
    tcase_add_test(tests, a_placement_that_was_refused_is_not_advised_again);
    return suite_run("advisor", tests);
}
