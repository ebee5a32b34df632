// What only the CPU back end promises: the same bits from every instruction set and thread count.
#include "tests/kernels/cases.h"

#include <stdio.h>
#include <xxhash.h>

#define CASE_ENTRY(name) {#name, name},
static const struct {
    const char *name;
    void (*body)(Device *device);
} cases[] = {EACH_CASE(CASE_ENTRY)};

#ifdef __SANITIZE_ADDRESS__
static const char *const instruction_sets[] = {"avx2"}; // all have one source, and the portable one is slow
#else
static const char *const instruction_sets[] = {"avx512", "avx2", "portable"};
#endif

static Device *open_cpu(const char *instruction_set, int threads, Error *error) {
    setenv("BATON_CPU_ISA", instruction_set, 1);
    return device_open((DeviceRequest){.kind = DEVICE_CPU, .threads = threads, .exact = true}, error);
}

static uint64_t digest;

static void download_and_digest(Device *device, void *host, const void *from, size_t bytes) {
    (void)device;
    memcpy(host, from, bytes);
    digest = XXH3_64bits_withSeed(host, bytes, digest);
}

// Runs a case, closes the device, and returns a hash of every result that the case looked at.
static uint64_t digest_of_case(Device *device, int index) {
    DeviceOps ops = *device->ops;
    ops.download = download_and_digest;
    device->ops = &ops;
    digest = 0;
    restart_random();
    cases[index].body(device);
    test_device_close(device);
    return digest;
}

START_TEST(every_path_gives_the_same_bits) {
    Error error;
    uint64_t wanted = digest_of_case(open_cpu("", 1, &error), _i);
    for (size_t i = 0; i < LENGTH(instruction_sets); i++) {
        Device *device = open_cpu(instruction_sets[i], 3, &error);
        if (device)
            ck_assert_msg(digest_of_case(device, _i) == wanted,
                          "%s: %s on three threads differs from the fastest path on one", cases[_i].name,
                          instruction_sets[i]);
    }
}
END_TEST

START_TEST(a_product_is_one_chain_in_order) {
    enum { M = 131, N = 19, K = 700 };
    Error error;
    Device *device = open_cpu("", 0, &error);
    float *a = random_floats(M * K, 1), *b = random_floats(N * K, 1);
    float *out = HOST(float, M *N), *wanted = HOST(float, M *N);
    for (int at = 0; at < M * N; at++)
        for (int i = 0; i < K; i++)
            wanted[at] = fmaf(a[at / N * K + i], b[at % N * K + i], wanted[at]);
    device->ops->matmul(device, &(Matmul){MATMUL_FORWARD, M, N, K, a, b, out, K, K, N, .wide = true});
    expect_same_bits("out", out, wanted, M * N);
    test_device_close(device);
}
END_TEST

START_TEST(the_name_says_what_runs) {
    Error error;
    Device *device = open_cpu("portable", 3, &error);
    ck_assert_str_eq(device->name, "CPU (portable, 3 threads)");
    device->ops->close(device);
}
END_TEST

START_TEST(an_unknown_instruction_set_is_an_error) {
    Error error;
    ck_assert_ptr_null(open_cpu("sse9", 1, &error));
    assert_contains(error.message, "BATON_CPU_ISA: \"sse9\"");
}
END_TEST

int main(void) {
    for (size_t i = 0; i < LENGTH(instruction_sets); i++) {
        Error error;
        Device *device = open_cpu(instruction_sets[i], 1, &error);
        if (device)
            device->ops->close(device);
        else
            printf("skipped: %s\n", error.message);
    }
    fflush(stdout);
    TCase *tests = tcase_create("cpu");
    tcase_add_loop_test(tests, every_path_gives_the_same_bits, 0, LENGTH(cases));
    tcase_add_test(tests, a_product_is_one_chain_in_order);
    tcase_add_test(tests, the_name_says_what_runs);
    tcase_add_test(tests, an_unknown_instruction_set_is_an_error);
    return suite_run("kernels", tests);
}
