#include "base/byte_float.h"
#include "base/convert.h"
#include "base/fail.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdint.h>

static const struct {
    Dtype dtype;
    int fraction_bits, bias;
    uint16_t infinity;
} formats[] = {{DTYPE_BF16, 7, 127, 0x7f80}, {DTYPE_F16, 10, 15, 0x7c00}};

enum { SIGN = 0x8000 };

static float widen(int format, int bits) {
    float value;
    dtype_widen(&value, &(uint16_t){(uint16_t)bits}, formats[format].dtype, 1);
    return value;
}

static int narrow(int format, float value) {
    uint16_t bits;
    dtype_narrow(&bits, formats[format].dtype, &value, 1);
    return bits;
}

// From the format's definition. The pattern of infinity gives the next power of two.
static double magnitude(int format, int bits) {
    int width = formats[format].fraction_bits, exponent = bits >> width, fraction = bits & ((1 << width) - 1);
    int significand = exponent ? fraction + (1 << width) : fraction;
    return ldexp(significand, (exponent ? exponent : 1) - formats[format].bias - width);
}

// Check writes to a file at each assertion that holds, which is too slow for these loops.
START_TEST(every_value_widens_exactly_and_comes_back) {
    for (int bits = 0; bits < 1 << 16; bits++) {
        float value = widen(_i, bits);
        int size = bits & ~SIGN;
        if (size > formats[_i].infinity) {
            REQUIRE(isnan(value) && isnan(widen(_i, narrow(_i, value))));
            continue;
        }
        REQUIRE(fabsf(value) == (size == formats[_i].infinity ? INFINITY : magnitude(_i, size)));
        REQUIRE(!signbit(value) == !(bits & SIGN));
        REQUIRE(narrow(_i, value) == bits);
    }
}
END_TEST

START_TEST(every_tie_goes_to_even_and_its_neighbours_to_the_nearest) {
    for (int below = 0; below < formats[_i].infinity; below++) {
        float tie = (float)((magnitude(_i, below) + magnitude(_i, below + 1)) / 2);
        int even = below + (below & 1);
        REQUIRE(narrow(_i, tie) == even && narrow(_i, -tie) == (even | SIGN));
        REQUIRE(narrow(_i, nextafterf(tie, 0)) == below);
        REQUIRE(narrow(_i, nextafterf(tie, INFINITY)) == below + 1);
    }
}
END_TEST

START_TEST(a_nan_with_only_low_bits_stays_a_nan) {
    float value;
    memcpy(&value, &(uint32_t){0x7f800001}, sizeof value);
    ck_assert(isnan(widen(_i, narrow(_i, value))));
}
END_TEST

START_TEST(memory_need_not_be_aligned) {
    const float values[] = {1.5F, -2, 0.25F};
    float back[3];
    char bytes[1 + sizeof values];
    dtype_narrow(bytes + 1, (Dtype)_i, values, 3);
    dtype_widen(back, bytes + 1, (Dtype)_i, 3);
    ck_assert_mem_eq(back, values, sizeof values);
}
END_TEST

START_TEST(every_byte_float_comes_back_however_it_is_rounded) {
    for (int code = 0; code < 256; code++) {
        float value = byte_float_value(code, _i);
        int wanted = value == 0 ? 0 : code; // there is no -0
        REQUIRE(byte_float_code(value, _i, 0) == wanted &&
                byte_float_code(value, _i, BYTE_FLOAT_STEP - 1) == wanted);
    }
    ck_assert(byte_float_value(byte_float_code(INFINITY, _i, 0), _i) == (_i == DTYPE_SIGNED8 ? 3 : 12));
    ck_assert_int_eq(byte_float_code(1e-30F, _i, 0), _i == DTYPE_UNSIGNED8);
}
END_TEST

START_TEST(a_dithered_byte_float_is_right_on_average) {
    const float values[] = {1.1F, -0.0123F, 1.9e-7F, -3e-10F};
    double sum = 0, count = 4096;
    for (uint32_t dither = 0; dither < BYTE_FLOAT_STEP; dither += BYTE_FLOAT_STEP / 4096)
        sum += byte_float_value(byte_float_code(values[_i], DTYPE_SIGNED8, dither), DTYPE_SIGNED8);
    ck_assert_double_eq_tol(sum / count / values[_i], 1, 1e-3);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("dtype");
    tcase_add_loop_test(tests, every_value_widens_exactly_and_comes_back, 0, 2);
    tcase_add_loop_test(tests, every_tie_goes_to_even_and_its_neighbours_to_the_nearest, 0, 2);
    tcase_add_loop_test(tests, a_nan_with_only_low_bits_stays_a_nan, 0, 2);
    tcase_add_loop_test(tests, memory_need_not_be_aligned, DTYPE_F32, DTYPE_F16 + 1);
    tcase_add_loop_test(tests, every_byte_float_comes_back_however_it_is_rounded, DTYPE_SIGNED8,
                        DTYPE_UNSIGNED8 + 1);
    tcase_add_loop_test(tests, a_dithered_byte_float_is_right_on_average, 0, 4);
    return suite_run("dtype", tests);
}
