// Carries out plans on a group whose sends block until they are met.
#include "base/convert.h"
#include "base/memory.h"
#include "model/architecture.h"
#include "reshard/executor.h"
#include "tests/reshard/scenario.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"

enum { SEEDS = 120, KEY = 5, BUCKET_BYTES = 4096 };

static Shards filled_shards(const ParamTable *table, Placed placed, int32_t member) {
    Shards wide = host_shards_create(table, placed.mesh, member, DTYPE_F32);
    Shards shards = host_shards_create(table, placed.mesh, member, placed.dtype);
    host_shards_fill(&wide, KEY);
    for (int32_t i = 0; i < table->count; i++)
        dtype_narrow(shards.data[i], placed.dtype, wide.data[i], (size_t)box_size(shards_box(&wide, i)));
    host_shards_free(&wide);
    return shards;
}

// Passes a group's traffic on and counts it. It can flip a bit of the first message that arrives.
typedef struct {
    Group group;
    Group *inner;
    int64_t sent_bytes;
    bool corrupts;
    uint8_t *victim;
} Tap;

static void tap_start(Group *group, const Transfer *transfers, int32_t count) {
    Tap *tap = (Tap *)group;
    for (int32_t i = 0; i < count; i++) {
        if (transfers[i].is_send)
            tap->sent_bytes += (int64_t)transfers[i].bytes;
        else if (!tap->victim)
            tap->victim = (uint8_t *)transfers[i].data + transfers[i].bytes - 1;
    }
    tap->inner->ops->start(tap->inner, transfers, count);
}

static void tap_finish(Group *group) {
    Tap *tap = (Tap *)group;
    tap->inner->ops->finish(tap->inner);
    if (tap->corrupts && tap->victim) {
        *tap->victim ^= 1;
        tap->corrupts = false;
    }
}

static void tap_share(Group *group, void *all, const void *mine, size_t bytes) {
    Group *inner = ((Tap *)group)->inner;
    inner->ops->share(inner, all, mine, bytes);
}

typedef struct {
    const Scenario *scenario;
    bool verify, corrupts;
    _Atomic int64_t sent_bytes, copied_bytes, wrong_members;
} Run;

static void run_member(Group *group, void *context) {
    static const GroupOps tap_ops = {tap_start, tap_finish, tap_share};
    Run *run = context;
    const Scenario *s = run->scenario;
    int32_t source = placed_member(s->from, group->member), target = placed_member(s->to, group->member);
    Shards from = filled_shards(&s->table, s->from, LARGER(source, 0));
    Shards to = host_shards_create(&s->table, s->to.mesh, LARGER(target, 0), s->to.dtype);
    size_t scratch_bytes = reshard_scratch_bytes(s->bucket_bytes);
    void *scratch = memset(NEW(char, scratch_bytes), group->member + 1, scratch_bytes);
    Tap tap = {{&tap_ops, group->member, group->size}, group, .corrupts = run->corrupts};
    run->copied_bytes += reshard(s->plan, source < 0 ? NULL : &from, target < 0 ? NULL : &to, to.device,
                                 &tap.group, scratch, run->verify);
    run->sent_bytes += tap.sent_bytes;
    run->wrong_members += !host_shards_hold(&from, KEY, s->from.dtype) ||
                          (target >= 0 && !host_shards_hold(&to, KEY, s->to.dtype));
    free(scratch);
    host_shards_free(&from);
    host_shards_free(&to);
}

START_TEST(random_plans_end_with_the_right_values) {
    for (int seed = 0; seed < SEEDS; seed++) {
        Scenario *scenario = scenario_create((uint64_t)seed);
        Run run = {scenario, .verify = _i};
        thread_group_run(scenario->topology.devices, run_member, &run);
        PlanTotals totals = plan_totals(scenario->plan);
        ck_assert_msg(run.wrong_members == 0, "seed %d: wrong values", seed);
        ck_assert_int_eq(run.sent_bytes, totals.least_bytes);
        ck_assert_int_eq(run.copied_bytes, totals.local_bytes);
        scenario_free(scenario);
    }
}
END_TEST

// On the first devices of four, which share a host.
static Scenario *fixed_scenario(Mesh from, Mesh to) {
    static const int32_t devices[] = {0, 1, 2, 3};
    Scenario *s = NEW(Scenario, 1);
    s->table = param_table_create(&(ModelConfig){
        .layers = 2, .hidden = 11, .ffn = 24, .vocab = 257, .heads = 4, .kv_heads = 2, .head_dim = 2});
    s->from = (Placed){from, devices, DTYPE_F32};
    s->to = (Placed){to, devices, DTYPE_F32};
    s->topology = (Topology){LENGTH(devices), s->hosts};
    s->bucket_bytes = BUCKET_BYTES;
    s->plan = plan_create(&s->table, s->from, s->to, s->topology, s->bucket_bytes);
    return s;
}

static int64_t members_harmed_by_corruption(bool verify) {
    Scenario *scenario = fixed_scenario((Mesh){.tp = 2, .dp = 1}, ONE_DEVICE);
    Run run = {scenario, verify, .corrupts = true};
    thread_group_run(scenario->topology.devices, run_member, &run);
    scenario_free(scenario);
    return run.wrong_members;
}

START_TEST(a_flipped_bit_passes_without_the_checksum) {
    ck_assert_int_eq(members_harmed_by_corruption(false), 1);
}
END_TEST

START_TEST(a_flipped_bit_ends_the_job_with_the_checksum) {
    members_harmed_by_corruption(true);
}
END_TEST

// Any use of this group or device would crash.
START_TEST(a_member_with_nothing_to_do_calls_nothing) {
    Scenario *scenario = fixed_scenario((Mesh){.tp = 2, .dp = 1}, (Mesh){.tp = 1, .dp = 3});
    ck_assert_int_eq(reshard(scenario->plan, NULL, NULL, NULL, &(Group){NULL, 3, 4}, NULL, false), 0);
    scenario_free(scenario);
}
END_TEST

START_TEST(equal_layouts_in_the_same_memory_move_nothing) {
    Scenario *scenario = fixed_scenario((Mesh){.tp = 2, .dp = 2}, (Mesh){.tp = 2, .dp = 2});
    Shards shards = filled_shards(&scenario->table, scenario->from, 1);
    ck_assert_int_eq(reshard(scenario->plan, &shards, &shards, NULL, &(Group){NULL, 1, 4}, NULL, true), 0);
    host_shards_free(&shards);
    scenario_free(scenario);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("executor");
    tcase_add_loop_test(tests, random_plans_end_with_the_right_values, 0, 2); // without and with the checksum
    tcase_add_test(tests, a_flipped_bit_passes_without_the_checksum);
    tcase_add_exit_test(tests, a_flipped_bit_ends_the_job_with_the_checksum, EXIT_FAILED);
    tcase_add_test(tests, a_member_with_nothing_to_do_calls_nothing);
    tcase_add_test(tests, equal_layouts_in_the_same_memory_move_nothing);
    return suite_run("reshard", tests);
}
