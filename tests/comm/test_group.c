#include "tests/comm/contract.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"

static void keep_contract(Group *group, void *context) {
    (void)context;
    Error error;
    Device *device = device_open((DeviceRequest){.kind = DEVICE_CPU, .threads = 1}, &error);
    REQUIRE(device);
    contract_check(group, device);
    device->ops->close(device);
    group->ops->close(group);
}

START_TEST(a_group_of_one_keeps_the_contract) {
    keep_contract(group_alone(), NULL);
}
END_TEST

START_TEST(threads_keep_the_contract) {
    thread_group_run(_i, keep_contract, NULL);
}
END_TEST

static void start_one(Group *group, bool is_send, void *data, size_t bytes) {
    group->ops->start(group, &(Transfer){1 - group->member, is_send, data, bytes}, 1);
}

static void look_before_finishing(Group *group, void *context) {
    (void)context;
    int value = group->member == 0 ? 42 : 0, seen[2];
    start_one(group, group->member == 0, &value, sizeof value);
    group->ops->share(group, seen, &value, sizeof value);
    REQUIRE(seen[1] == 0);
    group->ops->finish(group);
    REQUIRE(value == 42);
}

START_TEST(threads_move_nothing_before_finish) {
    thread_group_run(2, look_before_finishing, NULL);
}
END_TEST

static void both_send_first(Group *group, void *context) {
    (void)context;
    char out = 0, in;
    start_one(group, true, &out, 1);
    start_one(group, false, &in, 1);
    group->ops->finish(group);
}

static void disagree_on_size(Group *group, void *context) {
    (void)context;
    char data[2] = {0};
    start_one(group, group->member == 0, data, 1 + (size_t)group->member);
    group->ops->finish(group);
}

static void share_alone(Group *group, void *context) {
    (void)context;
    char all[2];
    if (group->member == 0)
        group->ops->share(group, all, "x", 1);
}

static void never_finish(Group *group, void *context) {
    start_one(group, group->member == 0, context, 1);
}

static void (*const mistakes[])(Group *, void *) = {both_send_first, disagree_on_size, share_alone,
                                                    never_finish};

START_TEST(threads_fail_on_a_mistake) {
    char byte = 0;
    thread_group_run(2, mistakes[_i], &byte);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("group");
    tcase_add_test(tests, a_group_of_one_keeps_the_contract);
    tcase_add_loop_test(tests, threads_keep_the_contract, 1, 5);
    tcase_add_test(tests, threads_move_nothing_before_finish);
    tcase_add_loop_exit_test(tests, threads_fail_on_a_mistake, EXIT_FAILED, 0,
                             sizeof mistakes / sizeof *mistakes);
    return suite_run("group", tests);
}
