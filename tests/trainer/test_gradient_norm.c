// The gradient's norm for models larger than any test could hold.
#include "base/random.h"
#include "tests/support/suite.h"
#include "trainer/gradient.h"

#include <math.h>
#include <string.h>

// Every other member holds the same values as this one.
static void share_with_clones(Group *group, void *all, const void *mine, size_t bytes) {
    for (int32_t member = 0; member < group->size; member++)
        memcpy((char *)all + (size_t)member * bytes, mine, bytes);
}

// With equal values every square is as large as it can be; random ones fill the low bits.
START_TEST(the_norm_of_a_trillion_values_is_right) {
    enum { VALUES = 1 << 20, MEMBERS = 1 << 20 };
    Error error;
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, &error);
    Param param = {.rows = VALUES, .cols = 1, .scale = 1};
    ParamTable table = {&param, 1, 1, (int32_t[]){0, 1}, VALUES};
    Shards weights = shards_create(device, &table, ONE_DEVICE, 0, DTYPE_F32);
    const size_t bytes = 8 * sizeof(float) * VALUES;
    Arena arena = {device->ops->allocate(device, bytes), .capacity = bytes};
    device->ops->fill(device, arena.base, 0, bytes);
    Group everyone = {&(GroupOps){.share = share_with_clones}, 0, MEMBERS}, *alone = group_alone();
    Gradient sums = gradient_allocate(&weights, alone, false, &arena);

    float *gradient = sums.part.data[0];
    long double squares = 0;
    for (uint64_t i = 0; i < VALUES; i++) {
        gradient[i] = _i == 0 ? 0.999F : (float)random_below(random_at(1, i), 1000003) / 1000003;
        squares += (long double)gradient[i] * gradient[i];
    }
    Exponents levels;
    gradient_begin(&sums, (Exponents){0});
    gradient_add_block(&sums, 0, true);
    double norm = gradient_end(&sums, &everyone, ATTEMPT_FIRST, &levels).norm;
    ck_assert_double_eq_tol(norm / (double)sqrtl(squares * MEMBERS), 1, 1e-7);

    free(levels.items);
    gradient_free(&sums);
    alone->ops->close(alone);
    shards_free(&weights);
    device->ops->release(device, arena.base);
    device->ops->close(device);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("gradient norm");
    tcase_add_loop_test(tests, the_norm_of_a_trillion_values_is_right, 0, 2);
    return suite_run("gradient norm", tests);
}
