// Which rank gets which shard in a move, what that costs, and when the move is made.
#include "orchestrator/planner/advisor.h"
#include "orchestrator/planner/cost/corrections.h"
#include "reshard/plan.h"
#include "reshard/transition/assignment.h"
#include "tests/orchestrator/problems.h"
#include "tests/support/suite.h"

#include <math.h>

// By the plans that a real move carries out.
static double planned_bytes(const Puzzle *puzzle, const Placement *from, const Placement *to) {
    int32_t hosts[MOST_RANKS] = {0};
    double bytes = 0;
    for (int32_t role = ROLE_REFERENCE; role <= ROLE_TRAINER; role++) {
        Dtype dtype = role == ROLE_TRAINER ? DTYPE_F32 : DTYPE_BF16;
        Placed before = {from->pools[role].mesh, from->pools[role].ranks, dtype};
        Placed after = {to->pools[role].mesh, to->pools[role].ranks, dtype};
        before.mesh.partitioned |= role == ROLE_TRAINER;
        after.mesh.partitioned |= role == ROLE_TRAINER;
        TransferPlan *plan = plan_create(&puzzle->table, before, after,
                                         (Topology){puzzle->problem.plain.workers, hosts}, 1 << 30);
        bytes += (double)plan_totals(plan).sent_bytes * (role == ROLE_TRAINER ? 3 : 1);
        plan_free(plan);
    }
    return bytes;
}

static bool trades_like_for_like(const Cluster *cluster, const int32_t *takers, int32_t ranks) {
    bool is_alike = true;
    for (int32_t a = 0; a < ranks; a++) {
        is_alike &= cluster_type(cluster, a) == cluster_type(cluster, takers[a]);
        for (int32_t b = 0; b < a; b++)
            is_alike &= (cluster_host(cluster, a) == cluster_host(cluster, b)) ==
                        (cluster_host(cluster, takers[a]) == cluster_host(cluster, takers[b]));
    }
    return is_alike;
}

// Over every way to deal the placement's places to ranks that leaves it the same in all but names.
static double fewest_bytes(const Problem *problem, const Placement *from, const Placement *to) {
    int32_t takers[MOST_RANKS] = {0, 1, 2, 3, 4, 5}, ranks[ROLES][MOST_RANKS];
    double fewest = INFINITY;
    do {
        Placement dealt = *to;
        for (int32_t role = 0; role < ROLES; role++) {
            for (int32_t member = 0; member < to->pools[role].count; member++)
                ranks[role][member] = takers[to->pools[role].ranks[member]];
            dealt.pools[role].ranks = ranks[role];
        }
        if (trades_like_for_like(&problem->cluster, takers, problem->plain.workers))
            fewest = fmin(fewest, price_move(problem, from, &dealt).transfer.sent_bytes);
    } while (next_order(takers, problem->plain.workers));
    return fewest;
}

START_TEST(no_assignment_moves_fewer_bytes) {
    for (int seed = 0; seed < 150; seed++) {
        Puzzle *puzzle = puzzle_create((uint64_t)seed, 2 + seed % (MOST_RANKS - 1), seed % 3 == 0);
        const Problem *problem = &puzzle->problem;
        Placement from = puzzle_placement(puzzle), to = puzzle_placement(puzzle);
        puzzle_allow_sharding(puzzle);
        from.pools[ROLE_REFERENCE].mesh.partitioned = seed % 4 == 1;
        to.pools[ROLE_REFERENCE].mesh.partitioned = seed % 8 < 2;
        Transition transition = transition_of(problem, &from);
        Placement assigned = assign_shards(&transition, &to);
        double bytes = price_move(problem, &from, &assigned).transfer.sent_bytes;
        ck_assert_msg(bytes <= fewest_bytes(problem, &from, &to), "seed %d: too many bytes", seed);
        ck_assert_msg(bytes == planned_bytes(puzzle, &from, &assigned), "seed %d: other bytes than a move's",
                      seed);
        Forecast before = forecast(problem, &to), after = forecast(problem, &assigned);
        ck_assert_msg(fabs(after.step / before.step - 1) < 1e-9 && after.bytes == before.bytes,
                      "seed %d: another step", seed);
        placement_free(&from);
        placement_free(&to);
        placement_free(&assigned);
        puzzle_free(puzzle);
    }
}
END_TEST

START_TEST(state_is_parked_only_where_old_and_new_do_not_fit_together) {
    Puzzle *puzzle = puzzle_create(1, 2, false);
    int32_t ranks[] = {0, 1};
    Pool whole = pool_of(1, 2, ranks), cut = pool_of(2, 2, ranks);
    Placement from = {{whole, whole, whole}}, to = {{cut, cut, cut}};
    double *memory = &puzzle->problem.cluster.types.items[0].memory;
    *memory = forecast(&puzzle->problem, &from).bytes;
    Price tight = price_move(&puzzle->problem, &from, &to);
    *memory *= 100;
    Price roomy = price_move(&puzzle->problem, &from, &to);
    ck_assert(tight.transfer.through_host && !roomy.transfer.through_host && tight.seconds > roomy.seconds);
    ck_assert(roomy.group_seconds > 0);
    puzzle_free(puzzle);
}
END_TEST

// Two ranks with all roles, where the second is eight times slower in every other `spell` of steps.
static int32_t count_moves(int32_t steps, int32_t spell, double group_seconds, int32_t *refusals) {
    Puzzle *puzzle = puzzle_create(1, 2, false);
    Problem *problem = &puzzle->problem;
    problem->work = (Workload){64, 8, 8192, 1, 1, {256, 256, 256 * 256, 256}, 0, 1};
    problem->cluster.types.items[0].memory *= 10;
    problem->cluster.types.items[0].group_seconds = group_seconds;
    Pool both = pool_of(1, 2, (int32_t[]){0, 1});
    Placement placement = placement_clone(&(Placement){{both, both, both}, 2});
    Advisor advisor = {0};
    int32_t moves = *refusals = 0;
    for (int32_t step = 1; step < steps; step++) {
        problem->cluster.ranks.items[1].slowdown = step / spell % 2 ? 8 : 1;
        Advice advice = advisor_consider(&advisor, problem, &placement, steps - step);
        *refusals += advice.decision == DECISION_STAY && step >= spell;
        if (advice.decision == DECISION_MOVE) {
            ck_assert_double_le(advice.price.seconds / advice_saving(&advice),
                                fmin(advice.horizon, steps - step) / 2);
            advisor_conclude(&advisor, true);
            placement_free(&placement);
            placement = placement_clone(&advice.placement);
            moves++;
        }
        placement_free(&advice.placement);
    }
    advisor_free(&advisor);
    placement_free(&placement);
    puzzle_free(puzzle);
    return moves;
}

START_TEST(a_move_waits_for_the_slow_rank_that_it_leaves) {
    Puzzle *puzzle = puzzle_create(1, 2, false);
    int32_t ranks[] = {0, 1};
    Pool both = pool_of(1, 2, ranks), first = pool_of(1, 1, ranks);
    Placement from = {{both, both, both}}, to = {{both, first, first}};
    double usual = price_move(&puzzle->problem, &from, &to).transfer.seconds;
    puzzle->problem.cluster.ranks.items[1].slowdown = 4;
    ck_assert_double_gt(price_move(&puzzle->problem, &from, &to).transfer.seconds, usual);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(a_lasting_change_is_followed_but_not_near_the_end) {
    int32_t refusals;
    ck_assert_int_eq(count_moves(200, 100, 60, &refusals), 1);
    ck_assert_int_eq(count_moves(102, 100, 60, &refusals), 0);
    ck_assert_int_eq(refusals, 1);
}
END_TEST

START_TEST(a_run_does_not_flap) {
    int32_t refusals;
    ck_assert_int_le(count_moves(400, 2, 10, &refusals), 1);
    ck_assert_int_ge(count_moves(400, 50, 0.01, &refusals), 7); // moves that cost little follow each spell
}
END_TEST

START_TEST(corrections_converge_on_what_steps_take) {
    Puzzle *puzzle = puzzle_create((uint64_t)_i, 4, false);
    Problem *problem = &puzzle->problem;
    problem->work.overlaps = false;
    Placement placement = puzzle_placement(puzzle);
    Forecast first = forecast(problem, &placement);
    Timings timings = {{3 * first.seconds[ROLE_ROLLOUT], first.seconds[ROLE_REFERENCE] / 2,
                        1.2 * first.seconds[ROLE_TRAINER]},
                       first.sync};
    corrections_learn(problem, &placement, &(Timings){{1e3, 1e3, 1e3}}); // a slow first step
    for (int step = 0; step < 3; step++)
        corrections_learn(problem, &placement, &timings);
    for (int32_t role = 0; role < ROLES; role++)
        ck_assert_double_eq_tol(forecast(problem, &placement).seconds[role] / timings.seconds[role], 1, 1e-6);
    placement_free(&placement);
    puzzle_free(puzzle);
}
END_TEST

START_TEST(samples_without_a_gradient_cost_the_learner_nothing) {
    Puzzle *puzzle = puzzle_create(1, 2, false);
    Workload *work = &puzzle->problem.work;
    Placement placement = puzzle_placement(puzzle);
    work->prompts = 16;
    Forecast few = forecast(&puzzle->problem, &placement);
    work->prompts = 64;
    work->inert = 0.75;
    Forecast mostly_inert = forecast(&puzzle->problem, &placement);
    ck_assert_double_eq(mostly_inert.seconds[ROLE_TRAINER], few.seconds[ROLE_TRAINER]);
    ck_assert_double_gt(mostly_inert.seconds[ROLE_REFERENCE], few.seconds[ROLE_REFERENCE]);
    work->inert = 1;
    ck_assert_double_lt(forecast(&puzzle->problem, &placement).seconds[ROLE_TRAINER],
                        few.seconds[ROLE_TRAINER]);
    placement_free(&placement);
    puzzle_free(puzzle);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("moves");
    tcase_add_test(tests, no_assignment_moves_fewer_bytes);
    tcase_add_test(tests, state_is_parked_only_where_old_and_new_do_not_fit_together);
    tcase_add_test(tests, a_move_waits_for_the_slow_rank_that_it_leaves);
    tcase_add_test(tests, a_lasting_change_is_followed_but_not_near_the_end);
    tcase_add_test(tests, a_run_does_not_flap);
    tcase_add_loop_test(tests, corrections_converge_on_what_steps_take, 0, 3);
    tcase_add_test(tests, samples_without_a_gradient_cost_the_learner_nothing);
    return suite_run("moves", tests);
}
