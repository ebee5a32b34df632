#include "model/architecture.h"
#include "orchestrator/rpc/messages.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/worker/writer.h"
#include "reshard/checkpoint/store.h"
#include "tests/orchestrator/mailbox_link.h"
#include "tests/support/host_shards.h"
#include "tests/support/suite.h"

#include <semaphore.h>

// A set takes 0.8 MiB.
static const ModelConfig config = {.layers = 1,
                                   .hidden = 64,
                                   .ffn = 64,
                                   .vocab = 2900,
                                   .heads = 2,
                                   .kv_heads = 2,
                                   .head_dim = 32,
                                   .tied = true};

typedef struct {
    ParamTable table;
    Shards sets[CHECKPOINT_SETS];
    int64_t updates;
    TensorStats stats;
    TrainedPart part;
} Policy;

static Job job;
static char *store;
static MailboxLink post;
static Writer writer;
static int pins, pinned_blocks;
static bool can_pin;

static bool pin(Device *device, void *host, size_t bytes) {
    (void)device, (void)host, (void)bytes;
    pins++;
    pinned_blocks += can_pin;
    return can_pin;
}

static void unpin(Device *device, void *host) {
    (void)device, (void)host;
    pinned_blocks--;
}

static void policy_open(Policy *policy) {
    *policy = (Policy){param_table_create(&config), .updates = 7};
    policy->part = (TrainedPart){PART_POLICY, .updates = &policy->updates, group_alone(), &policy->stats};
    for (int set = 0; set < CHECKPOINT_SETS; set++) {
        Shards shards =
            host_shards_create(&policy->table, (Mesh){.tp = 1, .dp = 1, .partitioned = true}, 0, DTYPE_F32);
        ((DeviceOps *)shards.device->ops)->pin = pin;
        ((DeviceOps *)shards.device->ops)->unpin = unpin;
        host_shards_fill(&shards, (uint64_t)set);
        policy->sets[set] = shards;
        policy->part.sets[set] = &policy->sets[set];
    }
}

static void policy_close(Policy *policy) {
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        host_shards_free(&policy->sets[set]);
    param_table_free(&policy->table);
}

static void set_up(void) {
    job = (Job){.output = suite_folder(), .checkpoint = {.every = 1, .snapshot_mb = JOB_AUTO}};
    store = run_folder_checkpoints(job.output);
    pins = pinned_blocks = 0;
    can_pin = true;
    mailbox_link_open(&post);
    writer_open(&writer, &post.link, 1);
}

static void tear_down(void) {
    writer_close(&writer);
    ck_assert(pinned_blocks == 0 && !writer.memory.base);
    mailbox_link_close(&post);
    free(store);
    free(job.output);
}

static void save(Policy *policy, int32_t step, OnProgress on_progress) {
    ck_assert(checkpoint_store_begin(store, step, &(Error){0}));
    writer_save(&writer, &job, &policy->part, 1, step, on_progress);
}

// The report comes, and the files hold what the policy was opened with.
static void assert_saved(int32_t step) {
    Message report;
    message_await(&post.link, &report);
    ck_assert(report.kind == MESSAGE_SAVED && report.saved.step == step && !report.failed);
    PartRecords parts = {0};
    json_t *json = message_json(&report);
    ck_assert(parts_add(&parts, json) && parts.count == 1 && parts.items[0].updates == 7);
    Policy loaded;
    policy_open(&loaded);
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        host_shards_fill(&loaded.sets[set], 99);
    char *folder = checkpoint_store_partial(store, step);
    Error error;
    ck_assert_msg(part_load(&loaded.part, folder, &parts.items[0], &error), "%s", error.message);
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        ck_assert(host_shards_hold(&loaded.sets[set], (uint64_t)set, DTYPE_F32));
    free(folder);
    policy_close(&loaded);
    json_decref(json);
    free(parts.items);
    message_free(&report);
}

static void wait_at_gate(void *gate) {
    sem_wait(gate);
    sem_post(gate);
}

START_TEST(the_device_and_the_parts_may_go_while_it_writes) {
    sem_t gate;
    sem_init(&gate, 0, 0);
    Policy policy;
    policy_open(&policy);
    save(&policy, 1, (OnProgress){wait_at_gate, &gate});
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        host_shards_fill(&policy.sets[set], 99);
    writer_release(&writer);
    ck_assert(pinned_blocks == 0 && writer.memory.base);
    policy_close(&policy);
    sem_post(&gate);
    assert_saved(1);
    ck_assert(!writer.memory.base);
}
END_TEST

START_TEST(the_memory_is_kept_and_pinned_once) {
    Policy policy;
    policy_open(&policy);
    writer_prepare(&writer, &job, &policy.part, 1);
    for (int32_t step = 1; step <= 2; step++) {
        save(&policy, step, (OnProgress){0});
        assert_saved(step);
        ck_assert_uint_eq(writer.memory.bytes, 12 * (size_t)policy.table.elements);
    }
    ck_assert_int_eq(pins, 1);
    writer_release(&writer);
    policy_close(&policy);
}
END_TEST

START_TEST(what_passes_the_limit_is_written_at_once) {
    job.checkpoint.snapshot_mb = _i;
    can_pin = false;
    Policy policy;
    policy_open(&policy);
    save(&policy, 1, (OnProgress){0});
    ck_assert_uint_eq(writer.memory.bytes, (size_t)_i * 4 * (size_t)policy.table.elements);
    policy_close(&policy);
    assert_saved(1);
}
END_TEST

START_TEST(a_host_that_is_short_of_memory_still_saves) {
    writer.ranks_on_host = INT32_MAX;
    Policy policy;
    policy_open(&policy);
    save(&policy, 1, (OnProgress){0});
    ck_assert(!writer.memory.base && writer.has_warned);
    policy_close(&policy);
    assert_saved(1);
}
END_TEST

START_TEST(a_failure_is_reported_with_its_cause) {
    job.checkpoint.snapshot_mb = _i ? JOB_AUTO : 0;
    Policy policy;
    policy_open(&policy);
    writer_save(&writer, &job, &policy.part, 1, 5, (OnProgress){0});
    Message report;
    message_await(&post.link, &report);
    ck_assert(report.failed);
    assert_contains(message_error(&report), "step-5.partial/master.safetensors: cannot open");
    message_free(&report);
    writer_release(&writer);
    policy_close(&policy);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("writer");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_device_and_the_parts_may_go_while_it_writes);
    tcase_add_test(tests, the_memory_is_kept_and_pinned_once);
    tcase_add_loop_test(tests, what_passes_the_limit_is_written_at_once, 0, 4);
    tcase_add_test(tests, a_host_that_is_short_of_memory_still_saves);
    tcase_add_loop_test(tests, a_failure_is_reported_with_its_cause, 0, 2);
    return suite_run("writer", tests);
}
