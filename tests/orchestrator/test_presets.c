// What an algorithm's name brings with it, and the settings that cannot go together.

#include "base/memory.h"
#include "orchestrator/spec/job_file.h"
#include "tests/support/suite.h"

#define TASK "task: sort\n"
#define DATA "data: {train: rows.jsonl}\n"
#define TEACHER "teacher: {model: org/large}\n"
#define GATE "teacher: {model: org/large, gate_samples: 2}\n"
#define JUDGE "reward_model: {model: org/judge}\n"

static Job job;
static Error error;

static bool load_file(const char *text) {
    char *folder = suite_folder(), *path = suite_write(folder, "job.yaml", text);
    job_free(&job);
    bool ok = job_load(&job, path, NULL, 0, &error);
    free(path);
    free(folder);
    return ok;
}

static bool try_load(const char *settings) {
    char *text = string_format("model: org/name\n%s", settings);
    bool ok = load_file(text);
    free(text);
    return ok;
}

static void load(const char *settings) {
    ck_assert_msg(try_load(settings), "%s", error.message);
}

START_TEST(a_written_value_wins_over_the_preset) {
    load(TASK "algorithm: {name: gspo, clip_low: 0.1, kl: 0.5}");
    ck_assert(job.algorithm.clip_low == 0.1 && job.algorithm.kl == 0.5 && job.algorithm.clip_high == 4e-4);
}

START_TEST(a_part_brings_its_own_defaults_to_any_preset) {
    load(TASK "algorithm: {name: dapo, advantage: return, surrogate: clipped_ratio, kl_in: reward}");
    ck_assert(job.algorithm.advantage_scale == SCALE_WHITEN && job.algorithm.advantage_epsilon == 1e-8);
    ck_assert(job.algorithm.kl_estimator == KL_K1 && job.algorithm.dual_clip == 10);
    load(TASK "algorithm: {name: dapo, surrogate: clipped_weight}");
    ck_assert(job.algorithm.dual_clip == 0 && job.algorithm.clip_high == 0.28);
}

START_TEST(dapo_adds_one_length_penalty_to_a_job_with_data) {
    load(DATA "algorithm: {name: dapo}\nenv: {rewards: [math]}");
    ck_assert(job.env.rewards.count == 2 && job.env.rewards.items[1].type == REWARD_LENGTH);
    load(DATA "algorithm: {name: dapo}\nenv: {rewards: [{type: length, weight: 0}, math]}");
    ck_assert(job.env.rewards.count == 2 && job.env.rewards.items[0].weight == 0);
    load(TASK "algorithm: {name: dapo}\nenv: {rewards: [task]}");
    ck_assert_int_eq(job.env.rewards.count, 1);
}

static const char *const whole_jobs[] = {
    DATA "algorithm: {name: dapo}\nenv: {rewards: [math]}",
    TASK "algorithm: {name: dapo}",
    TASK "algorithm: {name: cispo}",
    TASK "algorithm: {name: ppo}",
    DATA TEACHER "algorithm: {name: distill}",
    DATA "algorithm: {name: sft}",
    DATA JUDGE,
};

START_TEST(a_run_s_copy_of_its_job_means_the_same) {
    Buffer first = {0}, second = {0};
    load(whole_jobs[_i]);
    job_write(&job, &first);
    ck_assert_msg(load_file(buffer_text(&first)), "%s", error.message);
    job_write(&job, &second);
    ck_assert_str_eq(buffer_text(&first), buffer_text(&second));
    buffer_free(&first);
    buffer_free(&second);
}

static const char *const contradictions[][2] = {
    {TASK "algorithm: {name: ppo, advantage: group}", "job.yaml:3: ppo takes its advantages from a critic"},
    {TASK "algorithm: {name: distill, advantage: group}", "distill learns from a teacher"},
    {TASK "algorithm: {advantage: one}", "sft, and only sft"},
    {TASK "algorithm: {name: distill}", "job.yaml:3: teacher.model is required"},
    {TASK TEACHER, "nothing would use the teacher"},
    {TASK "critic: {warmup_steps: 3}", "nothing would use the critic"},
    {DATA GATE "algorithm: {name: distill}", "env.rewards is required"},
    {DATA GATE JUDGE "algorithm: {name: distill}", "the teacher's gate needs env.rewards"},
    {TASK GATE "algorithm: {name: distill}\nrollout: {group: 1}", "prompts that fail the teacher's gate"},
    {TASK JUDGE "algorithm: {name: sft}", "no use for a reward model"},
    {TASK JUDGE "algorithm: {name: dapo}", "before the reward model has scored them"},
    {TASK "algorithm: {name: rloo}\nrollout: {group: 1}", "job.yaml:4: a leave-one-out baseline"},
    {TASK "algorithm: {name: dapo}\nrollout: {group: 1}", "every group of 1"},
    {TASK TEACHER "algorithm: {name: distill, dynamic_sampling: true}", "learns from those too"},
    {TASK "algorithm: {name: dapo}\nenv: {rewards: [length]}", "needs a reward other than"},
    {TASK "algorithm: {name: ppo, advantage_scale: group}", "must be whiten or none"},
    {TASK "algorithm: {name: sft, advantage_scale: whiten}", "every advantage of sft is 1"},
    {TASK "algorithm: {gamma: 0.9}", "algorithm.gamma discounts only"},
    {TASK "algorithm: {name: reinforce_pp, lambda: 0.9}", "algorithm.lambda belongs to"},
    {TASK TEACHER "algorithm: {name: distill, kl: 0.1, kl_in: reward}", "algorithm.kl_in must be loss"},
    {TASK "algorithm: {dual_clip: 0.5}", "above 1, or 0"},
    {TASK "algorithm: {name: cispo, dual_clip: 3}", "belongs to the surrogate `clipped_ratio`"},
    {TASK "algorithm: {name: gspo, surrogate: likelihood}", "has no probability ratio"},
    {TASK "algorithm: {name: rloo, kl_times_ratio: true}", "needs `algorithm.kl_in: loss`"},
    {TASK "algorithm: {name: sft, surrogate: clipped_ratio}", "its loss cannot hold a ratio"},
    {"data: {train: a.jsonl, completion_key: text}\nenv: {rewards: [math]}", "only sft trains on"},
    {TASK "algorithm: {name: sft}\nrollout: {group: 4}", "rollout.group must be 1"},
    {TASK "algorithm: {name: sft}\nrollout: {max_lag: 1}", "rollout.max_lag must be 0"},
    {TASK "algorithm: {name: sft}\nrollout: {temperature: 0.7}", "eval.temperature is for"},
};

START_TEST(a_contradiction_is_refused_with_its_reason) {
    ck_assert_msg(!try_load(contradictions[_i][0]), "no error like \"%s\"", contradictions[_i][1]);
    assert_contains(error.message, contradictions[_i][1]);
}

int main(void) {
    TCase *tests = tcase_create("presets");
    tcase_add_test(tests, a_written_value_wins_over_the_preset);
    tcase_add_test(tests, a_part_brings_its_own_defaults_to_any_preset);
    tcase_add_test(tests, dapo_adds_one_length_penalty_to_a_job_with_data);
    tcase_add_loop_test(tests, a_run_s_copy_of_its_job_means_the_same, 0, LENGTH(whole_jobs));
    tcase_add_loop_test(tests, a_contradiction_is_refused_with_its_reason, 0, LENGTH(contradictions));
    return suite_run("presets", tests);
}
