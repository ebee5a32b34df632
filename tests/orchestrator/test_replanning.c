// Simulated runs of an 8B model on H100s, against the best placement that could have been kept throughout.
//
// A simulated step takes what the cost model says, but with errors that the planner must find out for itself:
// a factor for each role, one for each of its TPs, one for moves, and noise.
#include "base/random.h"
#include "orchestrator/planner/advisor.h"
#include "orchestrator/planner/cost/corrections.h"
#include "orchestrator/planner/job_plan.h"
#include "orchestrator/spec/job_file.h"
#include "tests/support/suite.h"

#include <math.h>

enum { STEPS = 480, PROMPT_TOKENS = 512, SEEDS = 3 };

typedef enum { GROWING, OSCILLATING, STORIES } Story;

typedef struct {
    uint64_t random;
    Problem truth;
    Lengths lengths[STEPS];
} Trial;

// A factor between 1 / spread and spread.
static double draw(Trial *trial, double spread) {
    trial->random = random_at(trial->random, 0);
    return pow(spread, 2 * random_unit(trial->random) - 1);
}

static void hide_errors(Trial *trial) {
    Corrections *errors = &trial->truth.corrections;
    errors->move = log(draw(trial, 2));
    for (Role role = 0; role < ROLE_COUNT; role++) {
        errors->roles[role] = log(draw(trial, 1.3));
        for (int32_t i = 0; i < 2 * MAX_SIZES; i++)
            errors->sizes[role][i % 2][i / 2] = log(draw(trial, 1.03));
    }
}

static void draw_lengths(Trial *trial, const Job *job, Story story) {
    const double shortest = 128, longest = 4096;
    for (int32_t step = 0; step < STEPS; step++) {
        double mean = story == GROWING ? shortest * pow(longest / shortest, (double)step / STEPS)
                      : step / 3 % 2   ? longest / 4
                                       : shortest;
        trial->lengths[step] =
            lengths_typical(PROMPT_TOKENS, mean * draw(trial, 1.15), job->rollout.max_new_tokens,
                            job->rollout.prompts * job->rollout.group);
    }
}

static const Problem *truth_at(Trial *trial, int32_t step) {
    trial->truth.work.lengths = trial->lengths[step];
    return &trial->truth;
}

// Among the placements that are truly the best, or nearly, at some step.
static double best_fixed_seconds(Trial *trial) {
    double least = INFINITY;
    for (int32_t sampled = 0; sampled < STEPS; sampled += 39) {
        Proposals proposals = search(truth_at(trial, sampled), 1.03);
        for (size_t i = 0; i < proposals.count; i++) {
            double seconds = 0;
            for (int32_t step = 0; step < STEPS; step++)
                seconds += forecast(truth_at(trial, step), &proposals.items[i].placement).step;
            least = fmin(least, seconds);
        }
        proposals_free(&proposals);
    }
    return least;
}

// It starts as a real run does, in the best placement for completions of full length.
static double replanned_seconds(Trial *trial, const JobPlan *plan) {
    Problem belief = plan->problem;
    Placement placement = placement_clone(&job_plan_best(plan)->placement);
    Advisor advisor = {0};
    double seconds = 0;
    for (int32_t step = 0; step < STEPS; step++) {
        const Problem *truth = truth_at(trial, step);
        Forecast real = forecast(truth, &placement);
        ck_assert(real.excess == 0);
        seconds += real.step;
        Timings timings = {.sync = real.sync};
        for (Role role = 0; role < ROLE_COUNT; role++)
            timings.seconds[role] = real.seconds[role] * draw(trial, 1.05);
        belief.work.lengths = truth->work.lengths;
        corrections_learn(&belief, &placement, &timings);
        Advice advice = advisor_consider(&advisor, &belief, &placement, STEPS - 1 - step);
        if (advice.decision != DECISION_MOVE) {
            placement_free(&advice.placement);
            continue;
        }
        double cost = price_move(truth, &placement, &advice.placement).seconds;
        seconds += cost;
        advisor_conclude(&advisor, true);
        corrections_learn_move(&belief.corrections, &placement, &advice.placement,
                               cost / advice.price.seconds);
        placement_free(&placement);
        placement = advice.placement;
    }
    advisor_free(&advisor);
    placement_free(&placement);
    return seconds;
}

static void check_stories(const JobPlan *plan, double most) {
    for (int32_t i = 0; i < STORIES * SEEDS; i++) {
        Trial trial = {(uint64_t)i, plan->problem};
        hide_errors(&trial);
        draw_lengths(&trial, &plan->job, i % STORIES);
        double ratio = replanned_seconds(&trial, plan) / best_fixed_seconds(&trial);
        ck_assert_msg(ratio <= most, "trial %d takes %.3f times as long", i, ratio);
    }
}

START_TEST(drifting_lengths_cost_little_more_than_the_best_fixed_placement) {
    int32_t gpus = _i < 2 ? 8 : 64;
    char model[] = "model={model_type: llama, vocab_size: 128256, max_position_embeddings: 16384, "
                   "num_key_value_heads: 8, head_dim: 128, hidden_size: 4096, num_hidden_layers: 32, "
                   "num_attention_heads: 32, intermediate_size: 14336}";
    char *overrides[] = {model, gpus == 8 ? "rollout.prompts=64" : "rollout.prompts=512",
                         _i % 2 ? "rollout.max_lag=1" : "rollout.max_lag=0", "rollout.max_new_tokens=7680",
                         "trainer.micro_tokens=8192"};
    Job job;
    Assets assets;
    Prompts train = {0}, eval = {0};
    Assumptions assumptions = {"configs/clusters/h100-1024.yaml", .prompt_tokens = PROMPT_TOKENS,
                               .assets = &assets};
    JobPlan plan;
    Error error;
    ck_assert(job_load(&job, "configs/bench/main.yaml", overrides, LENGTH(overrides), &error));
    ck_assert(assets_open(&assets, job.model, true, NULL, &error));
    ck_assert(assumptions_find_devices(&assumptions, &job, &error));
    assumptions_settle_prompts(&assumptions, &job, &train, &eval);
    ck_assert(job_plan_make(&plan, &job, &assumptions, gpus, 1, &error) && job_plan_fits(&plan));
    check_stories(&plan, 1.05);
    job_plan_free(&plan);
    assumptions_free(&assumptions);
    assets_close(&assets);
    job_free(&job);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("replanning");
    tcase_add_loop_test(tests, drifting_lengths_cost_little_more_than_the_best_fixed_placement, 0,
                        getenv("BATON_TEST_LONG") ? 4 : 2);
    return suite_run("replanning", tests);
}
