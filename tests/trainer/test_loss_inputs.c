// Tokens that older weights sampled, and tokens that the model did not write.
#include "tests/support/suite.h"
#include "trainer/advantages.h"
#include "trainer/loss_inputs.h"

#include "base/memory.h"

#include <math.h>

enum { LENGTH_WITH_GIVEN = 4, SAMPLED = 3, NOW = 5 };

// Two stale tokens, which have since become 1.5 and 3 times as likely; a given one; and a fresh one.
static int32_t versions[] = {NOW - 1, NOW - 1, VERSION_GIVEN, NOW};
static float logprobs[] = {-2, -3, 0, -1};

static const struct {
    StaleWeight weight;
    StaleExcess excess;
    double limit;
    float wanted[SAMPLED];
} weighings[] = {
    {STALE_BY_TOKEN, STALE_TRUNCATE, 2, {1.5F, 2, 1}},      {STALE_BY_TOKEN, STALE_DROP, 2, {1.5F, 0, 1}},
    {STALE_BY_SEQUENCE, STALE_TRUNCATE, 2, {2, 2, 2}},      {STALE_BY_SEQUENCE, STALE_DROP, 3, {0, 0, 0}},
    {STALE_BY_SEQUENCE, STALE_DROP, 5, {4.5F, 4.5F, 4.5F}}, {STALE_UNWEIGHTED, STALE_TRUNCATE, 2, {1, 1, 1}},
};

START_TEST(stale_tokens_take_their_importance_weight) {
    Algorithm algorithm = {.stale_weight = weighings[_i].weight,
                           .stale_excess = weighings[_i].excess,
                           .stale_limit = weighings[_i].limit};
    float at_start[] = {-2 + logf(1.5F), -3 + logf(3), 0, -1};
    const float unmoved[] = {at_start[0], at_start[1], at_start[3]}, moved[] = {-9, -9, -9};
    for (int is_first_update = 0; is_first_update < 2; is_first_update++) {
        Episode episode = {.completion_length = LENGTH_WITH_GIVEN,
                           .logprobs = logprobs,
                           .versions = versions,
                           .advantage = -2,
                           .start_logprobs = is_first_update ? NULL : at_start};
        LossInputs inputs[SAMPLED];
        loss_inputs_fill(inputs, &episode, is_first_update ? unmoved : moved,
                         &(Objective){&algorithm, .version = NOW});
        for (int i = 0; i < SAMPLED; i++)
            ck_assert_float_eq_tol(inputs[i].advantage, -2 * weighings[_i].wanted[i], 1e-5);
        ck_assert_float_eq(inputs[1].old_logprob,
                           algorithm.stale_weight == STALE_UNWEIGHTED ? -3 : at_start[1]);
        ck_assert_float_eq(inputs[2].old_logprob, -1);
    }
}
END_TEST

START_TEST(a_given_token_takes_no_time_in_gae) {
    float values[] = {0.5F, 1, NAN, 2};
    Episode episode = {
        .completion_length = LENGTH_WITH_GIVEN, .versions = versions, .reward = 4, .values = values};
    assign_advantages(
        &episode, 1,
        &(Algorithm){.advantage = ADVANTAGE_GAE, .advantage_scale = SCALE_NONE, .gamma = 0.5, .lambda = 0.5});
    const float advantages[] = {0.125F, 0.5F, 0, 2}, returns[] = {0.625F, 1.5F, 0, 4};
    ck_assert_mem_eq(episode.advantages, advantages, sizeof advantages);
    ck_assert_mem_eq(episode.returns, returns, sizeof returns);
    free(episode.advantages);
    free(episode.returns);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("loss_inputs");
    tcase_add_loop_test(tests, stale_tokens_take_their_importance_weight, 0, LENGTH(weighings));
    tcase_add_test(tests, a_given_token_takes_no_time_in_gae);
    return suite_run("loss_inputs", tests);
}
