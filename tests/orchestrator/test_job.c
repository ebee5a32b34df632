
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/pools.h"
#include "orchestrator/spec/settings_docs.h"
#include "orchestrator/store/run_history.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <unistd.h>

#define TASK_JOB "model: org/name\ntask: sort\n"
#define DATA_JOB "model: org/name\ndata: {train: train.jsonl}\n"
#define ARGUMENTS(...) ((char *const[]){__VA_ARGS__, NULL})

static const char job_path[] = "jobs/my.job.yaml";
static const char rich_job[] = "model: {model_type: llama, hidden_size: 32, eps: 1e-6, tied: true, text: "
                               "'12', word: no, rope: ~, ids: [1, 0x10]}\n"
                               "alphabet: '0123456789='\n"
                               "seed: 9223372036854775807\n"
                               "data:\n"
                               "  train: ../rows.jsonl\n"
                               "  system: \"two\\nlines, 'é' 😀 \\e#: \"\n"
                               "  answer_key: 'null'\n"
                               "  template_variables: {z: false, '1': [], a: {}}\n"
                               "rollout: {stop: [\"\\n\", ' ', '~'], top_p: 0.30000000000000004}\n"
                               "trainer: {recompute: false, schedule: cosine}\n"
                               "log: {samples: all}\n"
                               "placement:\n"
                               "  - {roles: [trainer, rollout], ranks: [1, 0]}\n"
                               "  - {roles: [reference], ranks: [2], device: cpu}\n"
                               "env:\n"
                               "  rewards:\n"
                               "    - math\n"
                               "    - &format {type: regex, pattern: '#### \\d+$', weight: -0.1}\n"
                               "    - *format\n"
                               "    - {type: math, strict: true, name: regex_2}\n";

// Each test runs in a folder of its own.
static char *project, *here;
static Job job;
static Error error;

static void enter_folder(void) {
    project = getcwd(NULL, 0);
    char *folder = suite_folder();
    REQUIRE(chdir(folder) == 0 && folder_create("jobs", &error));
    here = getcwd(NULL, 0);
    free(folder);
}

static bool load_bytes(const char *bytes, size_t size, char *const *arguments) {
    FILE *file = fopen(job_path, "wb");
    REQUIRE(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    int count = 0;
    while (arguments && arguments[count])
        count++;
    job_free(&job);
    return job_load(&job, job_path, arguments, count, &error);
}

static void load(const char *text, char *const *arguments) {
    ck_assert_msg(load_bytes(text, strlen(text), arguments), "%s", error.message);
}

static void assert_refused(const char *text, char *const *arguments, const char *message) {
    ck_assert_msg(!load_bytes(text, strlen(text), arguments), "no error like \"%s\"", message);
    assert_contains(error.message, message);
}

static void assert_path(const char *path, const char *from_here) {
    char *expected = path_join(here, from_here);
    ck_assert_str_eq(path, expected);
    free(expected);
}

START_TEST(defaults_are_filled_in) {
    load(TASK_JOB "steps:\nrollout:\n", NULL);
    assert_path(job.output, "runs/my.job");
    ck_assert_str_eq(job.model.name, "org/name");
    ck_assert(job.steps == 100 && job.workers == JOB_AUTO && job.weights == JOB_WEIGHTS_PRETRAINED);
    ck_assert(job.task.kind == TASK_SORT && job.task.length == 3 && job.eval.prompts == 64);
    ck_assert(job.rollout.prompts == 32 && job.rollout.top_p == 1 && job.rollout.stop.count == 0);
    ck_assert(job.data.shuffle && !job.data.system && job.trainer.recompute == JOB_AUTO);
    ck_assert(job.env.rewards.count == 1 && job.env.rewards.items[0].type == REWARD_TASK);
    load(DATA_JOB "env: {rewards: [math]}", NULL);
    ck_assert(job.task.kind == TASK_NONE && job.eval.prompts == JOB_AUTO);
}

START_TEST(choices_match_their_enums) {
    load(TASK_JOB,
         ARGUMENTS("device=cuda", "placement=colocated", "numerics=fast", "weights=random",
                   "data.long_prompts=skip", "algorithm.aggregation=constant",
                   "algorithm.advantage_scale=batch", "trainer.schedule=linear", "export.dtype=fp16"));
    ck_assert(job.device == JOB_DEVICE_CUDA && job.placement.kind == JOB_PLACEMENT_COLOCATED);
    ck_assert(job.numerics == JOB_NUMERICS_FAST && job.weights == JOB_WEIGHTS_RANDOM);
    ck_assert(job.data.long_prompts == JOB_LONG_PROMPTS_SKIP && job.export.dtype == JOB_EXPORT_FP16);
    ck_assert(job.algorithm.aggregation == AGGREGATE_CONSTANT &&
              job.algorithm.advantage_scale == SCALE_BY_BATCH);
    ck_assert(job.trainer.schedule == SCHEDULE_LINEAR);
}

START_TEST(a_scalar_means_what_its_setting_needs) {
    load(TASK_JOB
         "trainer: {lr: 1e-6, min_lr: 1.0e-6, epsilon: 0.000001}\ndata: {system: no, prompt_key: 007}",
         NULL);
    ck_assert(job.trainer.lr == 1e-6 && job.trainer.min_lr == 1e-6 && job.trainer.epsilon == 1e-6);
    ck_assert_str_eq(job.data.system, "no");
    ck_assert_str_eq(job.data.prompt_key, "007");
}

static void assert_rich(void) {
    json_t *config = json_pack("{ss si sf sb ss ss sn s[ii]}", "model_type", "llama", "hidden_size", 32,
                               "eps", 1e-6, "tied", true, "text", "12", "word", "no", "rope", "ids", 1, 16);
    ck_assert(json_equal(job.model.config, config) && !job.model.name && job.weights == JOB_WEIGHTS_RANDOM);
    json_decref(config);
    assert_path(job.data.train.items[0].path, "rows.jsonl");
    ck_assert_str_eq(job.data.system, "two\nlines, 'é' 😀 \033#: ");
    ck_assert_str_eq(job.data.answer_key, "null");
    ck_assert(job.seed == INT64_MAX && job.rollout.top_p == 0.1 + 0.2 && job.rollout.stop.count == 3);
    ck_assert(job.trainer.recompute == 0 && job.log.samples == JOB_ALL && job.env.rewards.count == 4);
    const JobPool *shared = job_pool(&job, ROLE_ROLLOUT);
    ck_assert(shared == job_pool(&job, ROLE_TRAINER) && shared->ranks.count == 2 &&
              shared->ranks.items[0] == 1);
    ck_assert(job_pool(&job, ROLE_REFERENCE)->device == JOB_DEVICE_CPU && job_pool_ranks(&job) == 3);
    const RewardSpec *rewards = job.env.rewards.items;
    ck_assert_str_eq(rewards[1].name, "regex");
    ck_assert_str_eq(rewards[2].name, "regex_3");
    ck_assert_str_eq(rewards[2].pattern, "#### \\d+$");
    ck_assert(rewards[0].weight == 1 && rewards[2].weight == -0.1 && !rewards[0].strict && rewards[3].strict);
}

static void assert_reads_back(void) {
    Buffer first = {0}, second = {0};
    job_write(&job, &first);
    load(first.data, NULL);
    job_write(&job, &second);
    ck_assert_msg(strcmp(first.data, second.data) == 0, "%s", first.data);
    buffer_free(&first);
    buffer_free(&second);
}

START_TEST(a_written_job_reads_back) {
    load(rich_job, NULL);
    assert_rich();
    assert_reads_back();
    assert_rich();
    load(TASK_JOB, NULL);
    assert_reads_back();
}

START_TEST(overrides_reach_into_lists_and_mappings) {
    load(rich_job, ARGUMENTS("model.hidden_size=64", "env.rewards.0.weight=2", "env.rewards.1.weight=3",
                             "env.rewards.4=math", "checkpoint.keep=1", "checkpoint.keep=5",
                             "data.system=", "alphabet=01=", "rollout.stop=[a, b]"));
    ck_assert_int_eq(json_integer_value(json_object_get(job.model.config, "hidden_size")), 64);
    const RewardSpec *rewards = job.env.rewards.items;
    ck_assert(job.env.rewards.count == 5 && rewards[0].weight == 2 && rewards[1].weight == 3);
    ck_assert(rewards[2].weight == -0.1 && job.checkpoint.keep == 5 && !job.data.system);
    ck_assert_str_eq(job.alphabet, "01=");
    ck_assert_str_eq(job.rollout.stop.items[1], "b");
    load("# empty",
         ARGUMENTS("model=a/b", "task=reverse", "task.length=5", "env.rewards.0.type=math", "steps=0"));
    ck_assert(job.task.kind == TASK_REVERSE && job.task.length == 5 && job.env.rewards.count == 1 &&
              !job.steps);
}

static const struct {
    const char *trainer;
    char *argument;
    int32_t layers;
    bool is_old;
} recomputing[] = {{"{recompute: true}", NULL, JOB_ALL_LAYERS},
                   {"{recompute: 1}", NULL, 1},
                   {"{recompute: false, recompute_layers: auto}", NULL, 0, true},
                   {"{recompute: true, recompute_layers: 0}", NULL, 0, true},
                   {"{recompute_layers: 5}", NULL, 5, true},
                   {"{recompute: true}", "trainer.recompute_layers=2", 2, true},
                   {"{recompute: auto, recompute_layers: 5}", "trainer.recompute=3", 3, true}};

START_TEST(recompute_takes_the_number_of_the_removed_key) {
    char *text = string_format(TASK_JOB "trainer: %s", recomputing[_i].trainer);
    load(text, ARGUMENTS(recomputing[_i].argument));
    ck_assert_int_eq(job.trainer.recompute, recomputing[_i].layers);
    ck_assert(recomputing[_i].is_old == (job.upgrade_steps != NULL));
    assert_reads_back();
    ck_assert(job.trainer.recompute == recomputing[_i].layers && !job.upgrade_steps);
    free(text);
}

START_TEST(paths_start_where_they_were_written) {
    REQUIRE(folder_create("jobs/tiny", &error));
    setenv("HOME", here, true);
    const char *text = "model: tiny\noutput: ./out/\ndata: {train: a.jsonl}\nenv: {rewards: [math]}";
    load(text, ARGUMENTS("data.eval=b.jsonl"));
    assert_path(job.model.name, "jobs/tiny");
    assert_path(job.output, "jobs/out");
    assert_path(job.data.train.items[0].path, "jobs/a.jsonl");
    assert_path(job.data.eval.items[0].path, "b.jsonl");
    load(text, ARGUMENTS("model=tiny", "output=~/out"));
    ck_assert_str_eq(job.model.name, "tiny");
    assert_path(job.output, "out");
    REQUIRE(symlink("jobs/tiny", "link") == 0);
    load(text, ARGUMENTS("model=./missing", "output=link/../out"));
    assert_path(job.model.name, "missing");
    assert_path(job.output, "jobs/out");
}

START_TEST(files_from_windows_load) {
    const char *text = "model: org/name\r\ntask: sort\r\nsteps: 7\r\n";
    Buffer utf8 = {0}, utf16 = {0};
    buffer_format(&utf8, "\xef\xbb\xbf%s", text);
    buffer_append_text(&utf16, "\xff\xfe");
    for (const char *at = text; *at; at++)
        buffer_append(&utf16, (char[]){*at, 0}, 2);
    ck_assert(load_bytes(utf8.data, utf8.size, NULL) && job.steps == 7);
    ck_assert(load_bytes(utf16.data, utf16.size, NULL) && job.steps == 7);
    buffer_free(&utf8);
    buffer_free(&utf16);
}

static const struct {
    const char *text, *message;
    char *argument;
} bad_jobs[] = {
    {TASK_JOB "trainer:\n  lr: 1e-6x",
     "jobs/my.job.yaml:4: trainer.lr must be a number from 0, not \"1e-6x\""},
    {TASK_JOB "steps: 1\nsteps: 2", ":4: the key \"steps\" is given twice, first at jobs/my.job.yaml:3"},
    {TASK_JOB "rollout:\n  gruop: 4", ":4: unknown key \"rollout.gruop\"; the nearest is \"rollout.group\""},
    {TASK_JOB "lr: 1", "the nearest is \"trainer.lr\""},
    {TASK_JOB "trainr: {lr: 1}", "the nearest is \"trainer\""},
    {"modle: a/b", ":1: unknown key \"modle\"; the nearest is \"model\""},
    {TASK_JOB "trainer.lr: 1", ":3: dotted keys"},
    {TASK_JOB "rollout: 4", ":3: rollout must be a mapping"},
    {TASK_JOB "steps: 1.5", "whole number"},
    {TASK_JOB "steps: auto", "whole number"},
    {TASK_JOB "steps: 4294967297", "whole number"},
    {TASK_JOB "workers: -1", "or auto"},
    {TASK_JOB "seed: 99999999999999999999", "whole number"},
    {TASK_JOB "timeout: 1e999", "number"},
    {TASK_JOB "rollout: {temperature: 0}", "from 1e-06"},
    {TASK_JOB "rollout: {top_p: 1.1}", "in (0, 1]"},
    {TASK_JOB "rollout: {stop: ['']}", "none empty"},
    {TASK_JOB "trainer: {beta1: 1}", "in [0, 1)"},
    {TASK_JOB "data: {chat: yes}", "true or false"},
    {TASK_JOB "device: gpu", "auto, cpu or cuda"},
    {TASK_JOB "placement: apart", "a list of pools, auto, colocated or split"},
    {TASK_JOB "placement: [split]", "must be a mapping"},
    {TASK_JOB "placement: []", ":3: no pool holds the rollout role"},
    {TASK_JOB "placement: [{roles: [rollout], ranks: [0]}]", "no pool holds the trainer role"},
    {TASK_JOB "placement: [{roles: [rollout]}]", "a pool needs roles and ranks"},
    {TASK_JOB "placement: [{role: [rollout]}]", "the nearest is \"roles\""},
    {TASK_JOB "placement: [{roles: [actor]}]", "critic, teacher or reward_model, not \"actor\""},
    {TASK_JOB "placement: [{ranks: [-1]}]", "a list of whole numbers in [0, 65535]"},
    {TASK_JOB "placement: [{ranks: 2}]", "a list of whole numbers"},
    {TASK_JOB "placement: [{roles: [rollout, trainer], ranks: [0, 0]}]", "lists rank 0 twice"},
    {TASK_JOB "placement: [{roles: [rollout, trainer], ranks: [0, 2]}]", "rank 1 has no role"},
    {TASK_JOB "placement: [{roles: [rollout, trainer], ranks: [0]}, {roles: [trainer], ranks: [1]}]",
     "the trainer role is listed 2 times"},
    {TASK_JOB "placement: [{roles: [rollout, trainer], ranks: [0]}]\nworkers: 2",
     "workers is 2, but the pools use 1"},
    {TASK_JOB "trainer: {tp: 0}", "in [1, 65536] or auto"},
    {TASK_JOB "rollout: {max_lag: 65}", "in [0, 64]"},
    {TASK_JOB "env: {rewards: [http]}", "type http needs a url"},
    {TASK_JOB "trainer: {updates: 33}", ":3: trainer.updates (33) exceeds rollout.prompts (32)"},
    {TASK_JOB "trainer: {min_lr: 1}", "exceeds trainer.lr"},
    {TASK_JOB "workers: 3\nmax_workers: 2", "exceeds max_workers"},
    {TASK_JOB "data: {train: a}", ":3: data.train cannot go with a task"},
    {"", "jobs/my.job.yaml: model is required"},
    {"model: a/b", "data.train is required"},
    {"model: a/b\ntask: {length: 4}", ":2: the task needs a name"},
    {"model: {}\nweights: pretrained", ":2: a model that is given as a mapping has no pretrained"},
    {DATA_JOB, "env.rewards is required"},
    {DATA_JOB "env: {rewards: [task]}", "needs the job to have a task"},
    {DATA_JOB "env: {rewards: [{weight: 1}]}", "needs a type"},
    {DATA_JOB "env: {rewards: [regex]}", "needs a pattern"},
    {DATA_JOB "env:\n  rewards:\n  - type: regex\n    pattern: (a", ":6: bad pattern \"(a\""},
    {DATA_JOB "env: {rewards: [{type: math, pattern: a}]}", "type math takes no pattern"},
    {DATA_JOB "env: {rewards: [{type: math, wieght: 1}]}", "the nearest is \"weight\""},
    {DATA_JOB "env: {rewards: [{type: math, name: a}, {type: math, name: a}]}", "two rewards are named"},
    {DATA_JOB "env: {rewards: [{type: math, name: mean}]}", "belongs to a metric"},
    {"- model", ":1: a job must be a mapping"},
    {TASK_JOB "log:\n\tsamples: 1", ":4: bad YAML"},
    {TASK_JOB "log:\n\tsamples: 1", "line 4 has a tab"},
    {TASK_JOB "steps:\u00a01\nseed: 1", "line 3 has a no-break space"},
    {"steps:\u00a01\n\n# The task\n" TASK_JOB, "line 1 has a no-break space"},
    {"```yaml\n" TASK_JOB "```\n", ":1: the file is in a Markdown fence"},
    {"// The task\n" TASK_JOB, "a comment begins with #"},
    {TASK_JOB "alphabet: \xff", ":3: the text is not UTF-8"},
    {TASK_JOB "alphabet: \"a\\0\"", "NUL"},
    {TASK_JOB "steps: !!int 1", "tag"},
    {TASK_JOB "log: &a {samples: *a}", "no finished anchor"},
    {TASK_JOB "log: &a {}\neval: {<<: *a}", ":4: merging"},
    {TASK_JOB "---\nsteps: 1", ":3: a second YAML document"},
    {TASK_JOB, "argument \"steps\": expected key=value", "steps"},
    {TASK_JOB, "argument \"steps=x\": steps must be", "steps=x"},
    {TASK_JOB, "argument \"trainer.rl=1\": unknown key \"trainer.rl\"; the nearest is \"trainer.lr\"",
     "trainer.rl=1"},
    {TASK_JOB, "inside the single value \"org/name\"", "model.hidden_size=1"},
    {TASK_JOB, "joined by dots", "trainer..lr=1"},
    {TASK_JOB, "start of a comment", "data.system=End with #### and a number"},
    {TASK_JOB, "quote text", "data.system=Note: be brief"},
    {rich_job, "\"5\" is no place in a list of 4", "env.rewards.5.weight=1"},
};

START_TEST(a_bad_job_is_refused_with_place_and_cause) {
    assert_refused(bad_jobs[_i].text, ARGUMENTS(bad_jobs[_i].argument), bad_jobs[_i].message);
}

START_TEST(unreadable_and_oversized_files_are_refused) {
    ck_assert(!job_load(&job, "missing.yaml", NULL, 0, &error));
    assert_contains(error.message, "missing.yaml: cannot open");
    ck_assert(!job_load(&job, "jobs", NULL, 0, &error));
    assert_contains(error.message, "jobs: cannot read");
    Buffer text = {0};
    for (int i = 0; i < 5000; i++)
        buffer_append_text(&text, "[");
    assert_refused(text.data, NULL, "nested more than 32 deep");
    buffer_truncate(&text, 0);
    buffer_append_text(&text, "k0: &a0 [x, x]\n");
    for (int i = 1; i < 30; i++)
        buffer_format(&text, "k%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    assert_refused(text.data, NULL, "too large: more than 20000 values");
    buffer_format(&text, "%*s", 1 << 20, "");
    assert_refused(text.data, NULL, "too large: more than 1048576 bytes");
    buffer_free(&text);
}

START_TEST(a_damaged_file_is_refused_or_reads_back) {
    static const char damage[] = "{}[]:,&*!'\"#-? \n\\0e.\xff";
    for (uint64_t seed = 0; seed < 300; seed++) {
        char *text = string_clone(rich_job);
        for (uint64_t i = 0; i <= seed % 2; i++)
            text[random_below(random_at(seed, 2 * i), sizeof rich_job - 1)] =
                damage[random_below(random_at(seed, 2 * i + 1), sizeof damage)];
        if (load_bytes(text, sizeof rich_job - 1, NULL))
            assert_reads_back();
        else
            assert_contains(error.message, job_path);
        free(text);
    }
}

static bool resume_with(char *const *arguments) {
    load(rich_job, NULL);
    Job saved = job;
    job = (Job){0};
    load(rich_job, arguments);
    History history = history_open("missing", &job, &saved);
    bool ok = history_check_resume(&history, &job, &error);
    if (ok)
        json_decref(history_begin(&history, "jobs", &job, job.output, 1, &error));
    history_close(&history);
    job_free(&saved);
    return ok;
}

START_TEST(a_change_on_resume_is_refused_or_logged) {
    int log = open("log", O_WRONLY | O_CREAT, 0600), terminal = dup(STDERR_FILENO);
    REQUIRE(log >= 0 && terminal >= 0 && dup2(log, STDERR_FILENO) >= 0);
    ck_assert(resume_with(NULL));
    ck_assert(!resume_with(ARGUMENTS("steps=1", "rollout.group=4")));
    assert_contains(error.message, "rollout.group from 8 to 4");
    ck_assert(!resume_with(ARGUMENTS("model.hidden_size=64")));
    assert_contains(error.message, "model.hidden_size from 32 to 64");
    ck_assert(!resume_with(ARGUMENTS("data.template_variables.new=a")));
    assert_contains(error.message, "data.template_variables.new from nothing to \"a\"");
    ck_assert(!resume_with(ARGUMENTS("seed=1")) && !resume_with(ARGUMENTS("data.train=[a.jsonl, b.jsonl]")));
    ck_assert(resume_with(ARGUMENTS("steps=200", "trainer.lr=0.5", "trainer.epsilon=0.00000001")));
    dup2(terminal, STDERR_FILENO);
    Buffer logged = {0};
    REQUIRE(file_read("log", &logged, &error));
    ck_assert_str_eq(logged.data, "resuming with a change of steps from 100 to 200\n"
                                  "resuming with a change of trainer.lr from 1.0e-06 to 0.5\n");
    buffer_free(&logged);
}

START_TEST(the_page_on_settings_is_current) {
    char *path = path_join(project, "docs/settings.md");
    Buffer page = {0}, fresh = {0};
    ck_assert_msg(file_read(path, &page, &error), "%s", error.message);
    job_write_reference(&fresh);
    ck_assert_msg(strcmp(page.data, fresh.data) == 0, "run: build/baton settings > docs/settings.md");
    buffer_free(&page);
    buffer_free(&fresh);
    free(path);
}

int main(void) {
    TCase *tests = tcase_create("job");
    tcase_add_checked_fixture(tests, enter_folder, NULL);
    tcase_add_test(tests, defaults_are_filled_in);
    tcase_add_test(tests, choices_match_their_enums);
    tcase_add_test(tests, a_scalar_means_what_its_setting_needs);
    tcase_add_test(tests, a_written_job_reads_back);
    tcase_add_test(tests, overrides_reach_into_lists_and_mappings);
    tcase_add_loop_test(tests, recompute_takes_the_number_of_the_removed_key, 0, LENGTH(recomputing));
    tcase_add_test(tests, paths_start_where_they_were_written);
    tcase_add_test(tests, files_from_windows_load);
    tcase_add_loop_test(tests, a_bad_job_is_refused_with_place_and_cause, 0, LENGTH(bad_jobs));
    tcase_add_test(tests, unreadable_and_oversized_files_are_refused);
    tcase_add_test(tests, a_damaged_file_is_refused_or_reads_back);
    tcase_add_test(tests, a_change_on_resume_is_refused_or_logged);
    tcase_add_test(tests, the_page_on_settings_is_current);
    return suite_run("job", tests);
}
