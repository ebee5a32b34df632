// Runs whose roles overlap, and whose true speeds the advisor must find out from what a controller sees.
#include "reshard/planner/advisor.h"
#include "reshard/planner/search.h"
#include "tests/reshard/problems.h"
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

static Timings timings_of(const Problem *truth, const Lineup *lineup) {
    Forecast real = forecast(truth, lineup);
    return (Timings){{real.seconds[SAMPLER], real.seconds[SCORER], real.seconds[LEARNER]}, real.sync};
}

static Lineup best_for(Problem problem, double length) {
    set_length(&problem, length);
    Proposals proposals = search(&problem, 1);
    ck_assert_uint_gt(proposals.count, 0);
    Lineup best = lineup_clone(&proposals.items[0].lineup);
    proposals_free(&proposals);
    return best;
}

// The lineup that a run ends in, if its lengths alternate between the two.
static Lineup settle(Problem belief, Problem truth, double shorter, double longer) {
    Lineup lineup = best_for(belief, longer);
    Experience experience = {0};
    Advisor advisor = {0};
    for (int32_t step = 0; step < STEPS; step++) {
        set_length(&truth, step / SPELL % 2 ? longer : shorter);
        belief.work.lengths = truth.work.lengths;
        Timings timings = timings_of(&truth, &lineup);
        corrections_learn(&belief, &experience, &lineup, &timings);
        Advice advice = advisor_consider(&advisor, &belief, &lineup, false, 1000);
        if (advice.scores == VERDICT_MOVE) {
            advisor_conclude(&advisor, &advice, true);
            corrections_learn_move(&belief, &experience, &lineup, &advice.lineup, 1);
            lineup_free(&lineup);
            lineup = lineup_clone(&advice.lineup);
        }
        lineup_free(&advice.lineup);
    }
    advisor_free(&advisor);
    return lineup;
}

static double time_both(Problem truth, const Lineup *lineup, double shorter, double longer) {
    set_length(&truth, shorter);
    double first = forecast(&truth, lineup).step;
    set_length(&truth, longer);
    return first + forecast(&truth, lineup).step;
}

// Against the best lineups for lengths between the two. The advisor hopes for some percent of a new TP.
static void check_settles_near_the_best(const Problem *belief, const Problem *truth, double shorter,
                                        double longer) {
    double least = INFINITY;
    for (int32_t i = 0; i <= 8; i++) {
        Lineup other = best_for(*truth, shorter * pow(longer / shorter, i / 8.0));
        least = fmin(least, time_both(*truth, &other, shorter, longer));
        lineup_free(&other);
    }
    Lineup lineup = settle(*belief, *truth, shorter, longer);
    ck_assert_double_le(time_both(*truth, &lineup, shorter, longer) / least, 1.04);
    lineup_free(&lineup);
}

START_TEST(a_sampler_that_is_never_waited_for_gives_up_ranks) {
    Puzzle *puzzle = overlapping_puzzle(_i);
    Problem truth = puzzle->problem;
    truth.parts[SAMPLER].correction = 0.7;
    check_settles_near_the_best(&puzzle->problem, &truth, LONG, LONG);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(lengths_that_alternate_lead_to_the_best_lineup_for_both) {
    Puzzle *puzzle = overlapping_puzzle(_i);
    puzzle->problem.cluster.types.items[0].group_seconds = 0.5;
    Problem truth = puzzle->problem;
    truth.parts[SAMPLER].correction = 0.8;
    check_settles_near_the_best(&puzzle->problem, &truth, SHORT, LONG);
    puzzle_free(puzzle);
}
END_TEST

// The sampler has a rank of its own.
static const int32_t two_ranks[] = {0, 1};
static const Lineup apart = {{{1, 1, two_ranks}, {1, 1, two_ranks + 1}, {1, 1, two_ranks + 1}}};

// Returns the sampler's forecast after steps in which it takes `sampling` seconds, and the others `others`.
static double learn(Problem *problem, Experience *experience, int32_t steps, double sampling, double others) {
    for (int32_t step = 0; step < steps; step++)
        corrections_learn(problem, experience, &apart, &(Timings){{sampling, others / 4, others * 3 / 4}});
    return forecast(problem, &apart).seconds[SAMPLER];
}

START_TEST(one_stall_counts_for_little) {
    Puzzle *puzzle = overlapping_puzzle(0);
    Experience experience = {0};
    double before = learn(&puzzle->problem, &experience, 20, 10, 50);
    double after = learn(&puzzle->problem, &experience, 1, 5000, 50);
    ck_assert(after > before && after < 1.5 * before);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(only_a_tp_that_has_not_been_timed_is_hoped_for) {
    Puzzle *puzzle = overlapping_puzzle(0);
    Problem *problem = &puzzle->problem;
    learn(problem, &(Experience){0}, 5, 100, 50);
    Problem hopeful = corrections_hope(problem);
    Lineup cut = {{{2, 2, two_ranks}}};
    ck_assert_double_eq(forecast(&hopeful, &apart).step, forecast(problem, &apart).step);
    ck_assert_double_lt(forecast(&hopeful, &cut).step, forecast(problem, &cut).step);
    puzzle_free(puzzle);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("advisor");
    tcase_add_loop_test(tests, a_sampler_that_is_never_waited_for_gives_up_ranks, 0, 4);
    tcase_add_loop_test(tests, lengths_that_alternate_lead_to_the_best_lineup_for_both, 0, 4);
    tcase_add_test(tests, one_stall_counts_for_little);
    tcase_add_test(tests, only_a_tp_that_has_not_been_timed_is_hoped_for);
    return suite_run("advisor", tests);
}
