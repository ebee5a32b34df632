#include "tests/support/suite.h"
#include "trainer/advantages.h"

#include "base/memory.h"

#include <math.h>

static const AdvantageScale SCALES[] = {SCALE_BY_GROUP, SCALE_BY_BATCH, SCALE_NONE};

START_TEST(equal_rewards_give_exactly_zero) {
    const double rewards[] = {0.7, (double)0.7F, 0.1, -1e9 / 3}, epsilons[] = {1e-6, 0};
    for (size_t i = 0; i < LENGTH(rewards) * LENGTH(epsilons); i++) {
        Episode episodes[8];
        for (size_t j = 0; j < LENGTH(episodes); j++)
            episodes[j] = (Episode){.reward = rewards[i / 2], .advantage = NAN};
        assign_advantages(episodes, LENGTH(episodes),
                          &(Algorithm){.advantage_scale = SCALES[_i], .advantage_epsilon = epsilons[i % 2]});
        for (size_t j = 0; j < LENGTH(episodes); j++)
            ck_assert_float_eq(episodes[j].advantage, 0);
    }
}
END_TEST

START_TEST(a_group_of_one_has_no_advantage) {
    for (int32_t count = 1; count <= 2; count++) {
        Episode episodes[] = {{.group = 0, .reward = 0.7, .advantage = NAN},
                              {.group = 1, .reward = 5, .advantage = NAN}};
        assign_advantages(episodes, count, &(Algorithm){.advantage_scale = SCALES[_i]});
        for (int32_t i = 0; i < count; i++)
            ck_assert_float_eq(episodes[i].advantage, 0);
    }
}
END_TEST

START_TEST(each_scale_divides_by_its_own_deviation) {
    // The groups' unbiased variances are 1 and 18, and the batch's is 8.
    Episode episodes[] = {{.group = 4, .reward = 1},
                          {.group = 4, .reward = 2},
                          {.group = 4, .reward = 3},
                          {.group = 5, .reward = 2 + sqrt(10) - 3},
                          {.group = 5, .reward = 2 + sqrt(10) + 3}};
    const double epsilon = 0.25, centred[] = {-1, 0, 1, -3, 3};
    const double divisors[][2] = {[SCALE_BY_GROUP] = {1 + epsilon, sqrt(18) + epsilon},
                                  [SCALE_BY_BATCH] = {sqrt(8) + epsilon, sqrt(8) + epsilon},
                                  [SCALE_NONE] = {1, 1}};
    assign_advantages(episodes, LENGTH(episodes),
                      &(Algorithm){.advantage_scale = SCALES[_i], .advantage_epsilon = epsilon});
    for (size_t i = 0; i < LENGTH(episodes); i++)
        ck_assert_double_eq_tol(episodes[i].advantage, centred[i] / divisors[SCALES[_i]][i >= 3], 1e-6);
}
END_TEST

START_TEST(an_unscored_sample_is_left_out_of_its_group) {
    Episode episodes[] = {{.unscored = true}, {.reward = 1}, {.reward = 3}, {.group = 1, .unscored = true}};
    const float wanted[][4] = {[ADVANTAGE_GROUP] = {0, -1, 1, 0}, [ADVANTAGE_LEAVE_ONE_OUT] = {0, -2, 2, 0}};
    assign_advantages(episodes, LENGTH(episodes),
                      &(Algorithm){.advantage = (AdvantageKind)_i, .advantage_scale = SCALE_NONE});
    for (size_t i = 0; i < LENGTH(episodes); i++)
        ck_assert_float_eq(episodes[i].advantage, wanted[_i][i]);
    ck_assert_double_eq(reward_spread(episodes, LENGTH(episodes)).mean, 2);
}
END_TEST

START_TEST(weights_count_sampled_tokens_in_each_aggregation) {
    const float expected[][2] = {[AGGREGATE_TOKEN_MEAN] = {1.0F / 10, 1.0F / 10},
                                 [AGGREGATE_SEQUENCE_MEAN] = {1.0F / 6, 1.0F / 24},
                                 [AGGREGATE_CONSTANT] = {1.0F / 96, 1.0F / 96},
                                 [AGGREGATE_SEQUENCE_SUM] = {1.0F / 3, 1.0F / 3}};
    int32_t versions[10] = {[2] = VERSION_GIVEN, [3] = VERSION_GIVEN};
    Episode episodes[] = {{.completion_length = 2, .versions = versions},
                          {.completion_length = 10, .versions = versions},
                          {.completion_length = 5, .versions = versions, .ending = ENDING_LENGTH}};
    assign_weights(episodes, LENGTH(episodes), &(Algorithm){.aggregation = (Aggregation)_i, .mask_cut = true},
                   32);
    for (size_t i = 0; i < LENGTH(episodes); i++)
        ck_assert_float_eq(episodes[i].weight, i < 2 ? expected[_i][i] : 0);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("advantages");
    tcase_add_loop_test(tests, equal_rewards_give_exactly_zero, 0, LENGTH(SCALES));
    tcase_add_loop_test(tests, a_group_of_one_has_no_advantage, 0, LENGTH(SCALES));
    tcase_add_loop_test(tests, each_scale_divides_by_its_own_deviation, 0, LENGTH(SCALES));
    tcase_add_loop_test(tests, an_unscored_sample_is_left_out_of_its_group, 0, ADVANTAGE_LEAVE_ONE_OUT + 1);
    tcase_add_loop_test(tests, weights_count_sampled_tokens_in_each_aggregation, 0,
                        AGGREGATE_SEQUENCE_SUM + 1);
    return suite_run("advantages", tests);
}
