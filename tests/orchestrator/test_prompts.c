#include "base/files.h"
#include "orchestrator/controller/reporting/eval_metrics.h"
#include "orchestrator/data/job_sizes.h"
#include "orchestrator/data/prefetch.h"
#include "orchestrator/data/row_rewards.h"
#include "orchestrator/spec/job_file.h"
#include "tests/support/suite.h"
#include "text/shuffle.h"

#include <unistd.h>

#define ARGUMENTS(...) ((char *[]){__VA_ARGS__, NULL})

enum { LARGE = 20000, LATE_ROW = 19000 };

static const char JOB[] =
    "model: {model_type: llama, hidden_size: 8, intermediate_size: 8, num_hidden_layers: 1,\n"
    "  num_attention_heads: 1, vocab_size: 264, max_position_embeddings: 4096}\n"
    "device: cpu\n"
    "threads: 1\n"
    "data: {train: a.jsonl}\n"
    "env: {rewards: [math]}\n";
// Its frame has far more bytes than tokens, as real ones have.
static const char TEMPLATE[] = "{% for m in messages %}<|endoftext|>{{ m.content }}<|endoftext|>{% endfor %}";

static char *folder;
static Job job;
static Assets assets;
static Prompts prompts;
static Error error;

static void write_file(const char *name, const char *text) {
    free(suite_write(folder, name, text));
}

static void set_up(void) {
    folder = suite_folder();
    write_file("job.yaml", JOB);
    write_file("chat_template.jinja", TEMPLATE);
}

static void close_job(void) {
    prompts_close(&prompts);
    assets_close(&assets);
    job_free(&job);
}

static void tear_down(void) {
    close_job();
    free(folder);
}

// Row i asks "NAMEi". `late` stands in for LATE_ROW, unless it is NULL.
static void write_rows(const char *name, int count, const char *late) {
    Buffer rows = {0};
    for (int i = 0; i < count; i++) {
        if (late && i == LATE_ROW)
            buffer_format(&rows, "%s\n", late);
        else
            buffer_format(&rows, "{\"prompt\": \"%s%d\", \"answer\": %d}\n", name, i, i);
    }
    char *file = string_format("%s.jsonl", name);
    write_file(file, rows.data);
    free(file);
    buffer_free(&rows);
}

static bool open_job(PromptUse use, char *const *overrides) {
    close_job();
    int count = 0;
    while (overrides[count])
        count++;
    // Paths on the command line start at the current folder.
    ck_assert(chdir(folder) == 0);
    if (!job_load(&job, "job.yaml", overrides, count, &error))
        return false;
    ck_assert_msg(assets_open(&assets, job.model, true, job.alphabet, &error), "%s", error.message);
    ck_assert(chat_template_load(&assets.chat, folder, &error));
    return prompts_open(&prompts, &job, &assets, use, &error);
}

#define assert_opens(use, ...) ck_assert_msg(open_job(use, ARGUMENTS(__VA_ARGS__)), "%s", error.message)

// The first prompts, each as "text/source".
static void assert_prompts(int count, const char *expected) {
    Buffer all = {0};
    for (int position = 0; position < count; position++) {
        Prompt prompt = prompts_at(&prompts, position);
        buffer_format(&all, "%s%s/%s", position ? " " : "", prompt.text, prompt.source);
        prompt_free(&prompt);
    }
    ck_assert_str_eq(all.data, expected);
    buffer_free(&all);
}

static int64_t answer_at(int64_t position) {
    Prompt prompt = prompts_at(&prompts, position);
    int64_t answer = strtol(prompt.answer, NULL, 10);
    prompt_free(&prompt);
    return answer;
}

START_TEST(one_file_has_the_same_order_and_hash_however_it_is_named) {
    write_rows("a", 11, NULL);
    assert_opens(PROMPTS_TRAIN, "seed=5", _i ? "data.train=[{path: a.jsonl, weight: 3}]" : "steps=1");
    for (int64_t position = 0; position < 33; position++)
        ck_assert_int_eq(answer_at(position), shuffled_row(5, 11, position));
    ck_assert(prompts.hash == dataset_hash(prompts.sets.items[0].dataset));
}

START_TEST(prompts_that_are_made_ahead_keep_their_order) {
    write_rows("a", 11, NULL);
    assert_opens(PROMPTS_TRAIN, "seed=5");
    Prefetch *prefetch = prefetch_start(&prompts, 7, 3);
    for (int64_t position = 7; position < 40; position++) {
        Prompt prompt = prefetch_next(prefetch);
        ck_assert_int_eq(strtol(prompt.answer, NULL, 10), shuffled_row(5, 11, position));
        prompt_free(&prompt);
    }
    prefetch_stop(prefetch);
}

START_TEST(a_prompt_that_cannot_be_made_ahead_harms_only_who_takes_it) {
    write_rows("a", 11, NULL);
    assert_opens(PROMPTS_TRAIN, "data.shuffle=false");
    prompts.longest = 2; // which only "a10" exceeds
    Prefetch *prefetch = prefetch_start(&prompts, 0, 11);
    for (int position = 0; position < (_i ? 11 : 10); position++) {
        Prompt prompt = prefetch_next(prefetch);
        prompt_free(&prompt);
    }
    prefetch_stop(prefetch);
}

START_TEST(sets_are_joined_or_else_mixed_by_weight) {
    write_rows("a", 2, NULL);
    write_file("b.csv", "Q;Gold\nx;7\ny;8\nz;9\n");
    char *sets = "data.train=[a.jsonl, {path: b.csv, template: '{q}?', answer_key: gold, name: quiz}]";
    assert_opens(PROMPTS_TRAIN, sets, "data.shuffle=false");
    assert_prompts(6, "a0/a a1/a x?/quiz y?/quiz z?/quiz a0/a");
    assert_opens(PROMPTS_TRAIN, sets, "data.shuffle=false", "data.train.0.weight=3");
    assert_prompts(8, "a0/a a1/a x?/quiz a0/a a1/a a0/a y?/quiz a1/a");
    uint64_t hash = prompts.hash;
    write_file("b.csv", "Q;Gold\nx;7\ny;8\nz;0\n");
    assert_opens(PROMPTS_TRAIN, sets);
    ck_assert(prompts.hash != hash);
}

START_TEST(each_set_of_a_mixture_has_epochs_of_its_own) {
    enum { ROWS = 9 };
    write_rows("a", ROWS, NULL);
    assert_opens(PROMPTS_TRAIN, "data.train=[{path: a.jsonl, weight: 1}, a.jsonl]");
    unsigned seen[2] = {0}, in_step = 0;
    for (int64_t position = 2 * (int64_t)ROWS; position < 4 * (int64_t)ROWS; position++) {
        seen[position % 2] |= 1U << answer_at(position);
        in_step += answer_at(position) == answer_at(position ^ 1);
    }
    ck_assert(seen[0] == (1U << ROWS) - 1 && seen[1] == seen[0] && in_step < ROWS);
}

START_TEST(an_evaluation_takes_the_first_rows_that_fit_of_each_set) {
    write_file("a.jsonl",
               "{\"prompt\": \"too long\", \"answer\": 1}\n"
               "{\"prompt\": \"p\", \"reward_model\": {\"ground_truth\": 5}, \"data_source\": \"x/y\"}\n"
               "{\"prompt\": \"q\", \"answer\": 1}\n{\"prompt\": \"r\", \"answer\": 1}\n");
    ck_assert(chdir(folder) == 0 && folder_create("more", &error));
    write_file("more/a.tsv", "prompt\tanswer\ns\t1\n");
    assert_opens(PROMPTS_EVAL, "data.eval=[{path: a.jsonl, name: first}, more/a.tsv]", "eval.prompts=2",
                 "data.max_prompt_tokens=3", "data.long_prompts=skip");
    ck_assert_int_eq(prompts.count, 3);
    assert_prompts(3, "p/x/y q/first s/more/a");
    ck_assert_int_eq(answer_at(0), 5);
    ck_assert(!open_job(PROMPTS_EVAL, ARGUMENTS("data.eval=[{path: a.jsonl, weight: 2}]")));
    assert_contains(error.message, "have no weight");
}

static const struct {
    const char *row, *message;
    char *setting;
} LATE[] = {{"{\"answer\": 1}", "no \"prompt\"", "steps=1"},
            {"{\"prompt\": \"a\", \"answer\": 1, \"other\": [1 2]}", "broken JSON", "steps=1"},
            {"{\"prompt\": \"a\"}", "no \"answer\"", "steps=1"},
            {"{\"prompt\": \"a\", \"answer\": \" \"}", "\"answer\" is empty", "steps=1"},
            {"{\"prompt\": \"a\", \"answer\": []}", "the answer is empty", "steps=1"},
            {"{\"prompt\": \"a\", \"reward_model\": {\"ground_truth\": [\"\"]}}", "the answer is empty",
             "env.rewards=[exact]"},
            {"{\"prompt\": \"\", \"answer\": 1}", "empty", "data.chat=true"},
            {"{\"prompt\": [{\"content\": \"a\"}], \"answer\": 1}", "no \"role\"", "data.chat=true"},
            {"{\"prompt\": [{\"role\": \"user\", \"content\": \"\\u0000\"}], \"answer\": 1}", "NUL",
             "data.chat=true"},
            {"{\"prompt\": \"1234567\", \"answer\": 1}", "has 7 tokens", "data.max_prompt_tokens=6"},
            {"{\"prompt\": \"\\u0958\\u0958\", \"answer\": 1}", "has 12 tokens", "data.max_prompt_tokens=6"},
            {"{\"prompt\": \"z\", \"answer\": 1}", "alphabet", "alphabet=a0123456789"}};

START_TEST(a_bad_row_far_into_a_large_set_is_refused) {
    write_rows("a", LARGE, LATE[_i].row);
    ck_assert(!open_job(PROMPTS_TRAIN, ARGUMENTS(LATE[_i].setting, "threads=3")));
    assert_contains(error.message, "a.jsonl:19001: ");
    assert_contains(error.message, LATE[_i].message);
}

START_TEST(a_row_that_lacks_what_a_reward_reads_is_refused) {
    const int count = _i % 2 ? LARGE : 3;
    char *rewards = _i / 2 ? "env.rewards=[code]" : "env.rewards=[countdown]";
    Buffer rows = {0};
    buffer_append_text(&rows, "Prompt,Nums,Target,Test List\n");
    for (int i = 0; i < count; i++)
        buffer_append_text(&rows, "a long prompt,1 2,3,assert f()\n");
    write_file("a.csv", rows.data);
    assert_opens(PROMPTS_TRAIN, "data.train=a.csv", rewards);
    buffer_append_text(&rows, "short,1 2,,\n");
    write_file("a.csv", rows.data);
    ck_assert(!open_job(PROMPTS_TRAIN, ARGUMENTS("data.train=a.csv", rewards)));
    assert_contains(error.message, _i % 2 ? "a.csv:20002: " : "a.csv:5: ");
    assert_contains(error.message, _i / 2 ? "a code reward needs tests" : "needs \"target\"");
    buffer_free(&rows);
}

START_TEST(an_empty_list_leaves_a_row_to_the_other_task) {
    write_file("a.jsonl", "{\"prompt\": \"a\", \"answer\": [\"1\"], \"test_list\": []}\n"
                          "{\"prompt\": \"b\", \"answer\": [], \"test_list\": [\"assert f()\"]}\n");
    assert_opens(PROMPTS_TRAIN, "env.rewards=[math, code]", "data.shuffle=false");
    for (int32_t row = 0; row < 2; row++) {
        Prompt prompt = prompts_at(&prompts, row);
        ck_assert(row_rewards_include(prompts.sets.items, prompt.row, row));
        ck_assert(!row_rewards_include(prompts.sets.items, prompt.row, !row));
        prompt_free(&prompt);
    }
}

START_TEST(a_large_set_skips_exactly_the_rows_that_are_too_long) {
    write_rows("a", LARGE, "{\"prompt\": \"a\", \"answer\": 19000}");
    assert_opens(PROMPTS_TRAIN, "data.chat=true", "data.max_prompt_tokens=7", "data.long_prompts=skip",
                 "data.shuffle=false", "threads=2");
    ck_assert_int_eq(prompts.count, 10001);
    ck_assert_int_eq(prompts.longest, 7);
    ck_assert(answer_at(9999) == 9999 && answer_at(10000) == LATE_ROW);
}

static int32_t micro_tokens_for(int32_t longest) {
    Prompts train = prompts, none = {0};
    train.longest = longest;
    JobSizes sizes;
    ck_assert_msg(job_sizes_make(&sizes, &train, &none, DEVICE_CPU, 1, &error), "%s", error.message);
    return sizes.micro_tokens;
}

static const struct {
    char *setting;
    bool needs_exact;
} SIZES[] = {{"rollout.max_new_tokens=512", false},
             {"rollout.max_new_tokens=32", true},   // an eighth of an update decides
             {"rollout.max_new_tokens=3000", true}, // one sample decides
             {"trainer.micro_tokens=519", true},
             {"rollout.kv_tokens=576", true}};

START_TEST(a_bound_stands_for_the_longest_prompt_only_where_no_result_depends_on_it) {
    write_rows("a", LARGE, NULL);
    assert_opens(PROMPTS_TRAIN, "data.chat=true", SIZES[_i].setting);
    ck_assert(SIZES[_i].needs_exact ? prompts.longest == 8 : prompts.longest > 8);
    ck_assert_int_eq(micro_tokens_for(prompts.longest), micro_tokens_for(8));
}

START_TEST(a_template_that_lengthens_one_late_row_is_reckoned_with) {
    write_file("chat_template.jinja",
               "{% set text = messages[0].content %}{{ text * 9 if text == 'zz' else text }}");
    write_rows("a", LARGE, "{\"prompt\": \"zz\", \"answer\": 1}");
    assert_opens(PROMPTS_TRAIN, "data.chat=true");
    ck_assert_int_eq(prompts.longest, 18);
}

START_TEST(a_completion_to_learn_must_fit) {
    write_file("a.jsonl", "{\"prompt\": \"a\", \"answer\": 1, \"completion\": \"bcd\"}");
    assert_opens(PROMPTS_TRAIN, "algorithm.name=sft", "rollout.max_new_tokens=4");
    ck_assert(!open_job(PROMPTS_TRAIN, ARGUMENTS("algorithm.name=sft", "rollout.max_new_tokens=3")));
    assert_contains(error.message, "a.jsonl:1: the completion has 4 tokens");
}

// Against a count of all subsets.
START_TEST(pass_at_k_is_the_share_of_draws_that_hold_a_pass) {
    enum { SAMPLES = 7 };
    for (int passed = 0; passed <= SAMPLES; passed++) {
        int draws[SAMPLES + 1] = {0}, hits[SAMPLES + 1] = {0};
        for (unsigned draw = 1; draw < 1U << SAMPLES; draw++) {
            draws[__builtin_popcount(draw)]++;
            hits[__builtin_popcount(draw)] += (draw & ((1U << passed) - 1)) != 0;
        }
        for (int k = 1; k <= SAMPLES; k++)
            ck_assert_double_eq_tol(pass_at_k(SAMPLES, passed, k), (double)hits[k] / draws[k], 1e-12);
    }
}

int main(void) {
    TCase *tests = tcase_create("prompts");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, one_file_has_the_same_order_and_hash_however_it_is_named, 0, 2);
    tcase_add_test(tests, prompts_that_are_made_ahead_keep_their_order);
    tcase_add_test(tests, a_prompt_that_cannot_be_made_ahead_harms_only_who_takes_it);
    tcase_add_loop_exit_test(tests, a_prompt_that_cannot_be_made_ahead_harms_only_who_takes_it, EXIT_FAILED,
                             1, 2);
    tcase_add_test(tests, sets_are_joined_or_else_mixed_by_weight);
    tcase_add_test(tests, each_set_of_a_mixture_has_epochs_of_its_own);
    tcase_add_test(tests, an_evaluation_takes_the_first_rows_that_fit_of_each_set);
    tcase_add_loop_test(tests, a_bad_row_far_into_a_large_set_is_refused, 0, LENGTH(LATE));
    tcase_add_loop_test(tests, a_row_that_lacks_what_a_reward_reads_is_refused, 0, 4);
    tcase_add_test(tests, an_empty_list_leaves_a_row_to_the_other_task);
    tcase_add_test(tests, a_large_set_skips_exactly_the_rows_that_are_too_long);
    tcase_add_loop_test(tests, a_bound_stands_for_the_longest_prompt_only_where_no_result_depends_on_it, 0,
                        LENGTH(SIZES));
    tcase_add_test(tests, a_template_that_lengthens_one_late_row_is_reckoned_with);
    tcase_add_test(tests, a_completion_to_learn_must_fit);
    tcase_add_test(tests, pass_at_k_is_the_share_of_draws_that_hold_a_pass);
    return suite_run("prompts", tests);
}
