#include "orchestrator/spec/placement.h"

#include "base/memory.h"
#include "orchestrator/spec/job_file.h"
#include "tests/support/suite.h"

#define POOLS(rollout, trainer) "placement: [{roles: [rollout], " rollout "}, {roles: [trainer], " trainer "}"
#define AND_REFERENCE(keys) ", {roles: [reference], " keys "}]\n"

static const ModelConfig config = {.heads = 44, .kv_heads = 22, .ffn = 96};
static const ModelConfig eight_heads = {.heads = 8, .kv_heads = 2, .ffn = 64};
static Job job;
static Placement placement;
static Error error;

static void load(const char *settings) {
    char *folder = suite_folder(), *text = string_format("model: org/name\ntask: sort\n%s", settings);
    char *path = suite_write(folder, "job.yaml", text);
    job_free(&job);
    ck_assert_msg(job_load(&job, path, NULL, 0, &error), "%s", error.message);
    free(path);
    free(text);
    free(folder);
}

static bool place(const ModelConfig *model, int32_t ranks) {
    placement_free(&placement);
    RoleConfigs configs;
    for (Role role = 0; role < ROLE_COUNT; role++)
        configs.of[role] = model;
    return placement_make(&placement, &job, configs, DEVICE_CUDA, ranks, &error);
}

// The TP and the ranks of rollout, reference and trainer. The caller frees it.
static char *describe(void) {
    Buffer text = {0};
    for (Role role = 0; role <= ROLE_TRAINER; role++) {
        const Pool *pool = &placement.pools[role];
        ck_assert(pool->count == 0 || pool->count == mesh_members(pool->mesh));
        buffer_format(&text, "%d:", pool->mesh.tp);
        for (int32_t member = 0; member < pool->count; member++) {
            ck_assert_int_eq(pool_member(pool, pool->ranks[member]), member);
            buffer_format(&text, "%d", pool->ranks[member]);
        }
        buffer_append_text(&text, " ");
    }
    return buffer_take(&text);
}

static const struct {
    const char *settings;
    int32_t least_ranks, ranks, workers;
    const char *pools;
} good[] = {
    {"", 1, 3, 3, "1:012 1:012 1:012 "},
    {"workers: 2\nmax_tp: 16", 2, 3, 2, "1:01 1:01 1:01 "},
    {"rollout: {tp: 4}\ntrainer: {tp: 2}", 4, 4, 4, "4:0123 2:0123 2:0123 "},
    {"max_tp: 1\ntrainer: {tp: 4}", 4, 4, 4, "1:0123 4:0123 4:0123 "},
    {"reference: {tp: 2}", 2, 2, 2, "1:01 2:01 1:01 "},
    {"reference: {tp: 5}\nalgorithm: {kl: 0}", 1, 1, 1, "1:0 1: 1:0 "},
    {"trainer: {tp: 2, cp: 3}", 6, 6, 6, "1:012345 2:012345 2:012345 "},
    {"placement: split\ntrainer: {cp: 2}", 3, 3, 3, "1:0 1:12 1:12 "},
    {"placement: split", 2, 3, 3, "1:01 1:2 1:2 "},
    {"placement: split\ntrainer: {tp: 2}", 3, 3, 3, "1:0 2:12 2:12 "},
    {"placement: split\nreference: {tp: 4}", 5, 6, 6, "1:01 4:2345 1:2345 "},
    {"placement: split\nrollout: {tp: 2}", 3, 8, 8, "2:0123 1:4567 1:4567 "},
    {POOLS("ranks: [0, 1]", "ranks: [2, 1]") "]\ntrainer: {tp: 2}", 3, 5, 3, "1:01 2:21 2:21 "},
    {POOLS("ranks: [0]", "ranks: [0, 1]") AND_REFERENCE("ranks: [2]") "trainer: {tp: 2}", 3, 3, 3,
     "1:0 1:2 2:01 "},
    {POOLS("ranks: [0]", "ranks: [1]") AND_REFERENCE("ranks: [2]") "algorithm: {kl: 0}", 2, 3, 2,
     "1:0 1: 1:1 "},
};

START_TEST(roles_get_their_ranks) {
    load(good[_i].settings);
    ck_assert_int_eq(placement_least_ranks(&job), good[_i].least_ranks);
    ck_assert(place(&eight_heads, good[_i].least_ranks));
    ck_assert(good[_i].least_ranks == 1 || !place(&eight_heads, good[_i].least_ranks - 1));
    ck_assert_msg(place(&eight_heads, good[_i].ranks), "%s", error.message);
    char *pools = describe();
    ck_assert_str_eq(pools, good[_i].pools);
    ck_assert_int_eq(placement.workers, good[_i].workers);
    ck_assert_int_eq(pool_member(&placement.pools[ROLE_TRAINER], placement.workers), -1);
    free(pools);
}

START_TEST(the_reference_may_be_on_another_kind_of_device) {
    load(POOLS("ranks: [0]", "ranks: [2], device: cuda") AND_REFERENCE("ranks: [1], device: cpu"));
    ck_assert_msg(place(&config, 3), "%s", error.message);
    for (int32_t rank = 0; rank < 3; rank++)
        ck_assert(placement_device(&placement, rank) == (rank == 1 ? DEVICE_CPU : DEVICE_CUDA));
}

static const struct {
    const char *settings, *message;
    int32_t ranks;
} bad[] = {
    {"rollout: {tp: 5}", "rollout.tp is 5, which does not divide the model's 44 heads", 5},
    {"trainer: {tp: 4}",
     "trainer.tp is 4, which is neither a divisor nor a multiple of the model's 22 KV heads", 4},
    {"trainer: {tp: 11}",
     "trainer.tp is 11, but no TP may be above 9: set it to 2, and `trainer.shard_weights", 11},
    {"rollout: {tp: 2}", "does not divide the number of ranks in its pool (3)", 3},
    {"rollout: {tp: 2}", "\n  colocated: 1/1\n  split: 1/1 1/2 2/1", 3},
    {"trainer: {tp: 2, cp: 2}",
     "trainer.cp is 2, which does not divide the number of the trainer's replicas (3,", 6},
    {"placement: split", "a split needs", 1},
    {"workers: 3", "workers is 3, but only 2 ranks were launched", 2},
    {POOLS("ranks: [0]", "ranks: [1, 2]") "]", "the pools use 3 ranks, but only 2 were launched", 2},
    {POOLS("ranks: [0]", "ranks: [1, 2]") "]\nrollout: {tp: 2}", "\n  these pools: 1/1 1/2", 3},
    {POOLS("ranks: [0], device: cpu", "ranks: [1]") "]", "must be on the same kind of device", 2},
    {POOLS("ranks: [0]", "ranks: [1]") AND_REFERENCE("ranks: [0], device: cpu"),
     "rank 0 is in a cpu pool and in a cuda pool", 2},
};

START_TEST(an_impossible_layout_is_refused) {
    load(bad[_i].settings);
    ck_assert(!place(&config, bad[_i].ranks));
    assert_contains(error.message, bad[_i].message);
}

START_TEST(a_tp_must_divide_the_largest_that_the_model_has) {
    load("trainer: {tp: 3}");
    ck_assert(!place(&(ModelConfig){.heads = 24, .kv_heads = 24, .ffn = 96}, 3));
    assert_contains(error.message, "trainer.tp is 3, which does not divide the model's largest TP (8)");
}

START_TEST(max_tp_caps_the_planner_at_a_size_that_the_model_has) {
    const char *settings[] = {"", "max_tp: 1", "max_tp: 3", "max_tp: 7", "max_tp: 64"};
    const int32_t caps[] = {8, 1, 2, 4, 8};
    for (size_t i = 0; i < LENGTH(caps); i++) {
        load(settings[i]);
        ck_assert_int_eq(placement_tp_cap(&job, &eight_heads), caps[i]);
    }
}

// The line of `message` that begins with `label`, ending in a space. The caller frees it.
static char *line_of(const char *message, const char *label) {
    const char *line = strstr(message, label);
    return line ? string_format("%.*s ", (int)strcspn(line, "\n"), line) : string_clone("");
}

static void assert_lists_what_works(const char *line, int32_t ranks) {
    for (job.rollout.tp = 1; job.rollout.tp <= 9; job.rollout.tp++) {
        for (job.trainer.tp = 1; job.trainer.tp <= 9; job.trainer.tp++) {
            char *pair = string_format(" %d/%d ", job.rollout.tp, job.trainer.tp);
            ck_assert_msg(place(&eight_heads, ranks) == (strstr(line, pair) != NULL), "%sin %s", pair, line);
            free(pair);
        }
    }
}

START_TEST(the_suggested_layouts_are_just_those_that_work) {
    load("rollout: {tp: 7}");
    ck_assert(!place(&eight_heads, _i));
    char *colocated = line_of(error.message, "colocated:"), *split = line_of(error.message, "split:");
    assert_lists_what_works(colocated, _i);
    job.placement.kind = JOB_PLACEMENT_SPLIT;
    assert_lists_what_works(split, _i);
    free(colocated);
    free(split);
}

int main(void) {
    TCase *tests = tcase_create("placement");
    tcase_add_loop_test(tests, roles_get_their_ranks, 0, LENGTH(good));
    tcase_add_test(tests, the_reference_may_be_on_another_kind_of_device);
    tcase_add_loop_test(tests, an_impossible_layout_is_refused, 0, LENGTH(bad));
    tcase_add_test(tests, a_tp_must_divide_the_largest_that_the_model_has);
    tcase_add_test(tests, max_tp_caps_the_planner_at_a_size_that_the_model_has);
    tcase_add_loop_test(tests, the_suggested_layouts_are_just_those_that_work, 1, 17);
    return suite_run("placement", tests);
}
