#include "tests/kernels/cases.h"

#include "kernels/formulas.h"

#include <stdarg.h>
#include <stdio.h>

static uint64_t draws;
static char current[256];

void restart_random(void) {
    draws = 0;
}

uint64_t next_random(void) {
    return random_at(1, draws++);
}

float *random_floats(size_t count, float deviation) {
    float *values = HOST(float, count);
    uint64_t key = next_random();
    for (size_t i = 0; i < count; i++)
        values[i] = deviation * initial_weight(key, i);
    return values;
}

float *random_operands(const Device *device, size_t count, float deviation) {
    float *values = random_floats(count, deviation);
    test_round_to_operand(device, values, count);
    return values;
}

int32_t *random_order(int32_t count) {
    int32_t *order = HOST(int32_t, count);
    for (int32_t i = 0; i < count; i++) {
        uint64_t other = random_below(next_random(), (uint64_t)i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current, sizeof current, format, arguments);
    va_end(arguments);
}

const char *description(void) {
    return current;
}

double float_tolerance(const Device *device) {
    return device->kind == DEVICE_CPU ? 1e-5 : 1e-4;
}

double operand_tolerance(const Device *device) {
    return device->operand == DTYPE_F32 ? float_tolerance(device) : 0x1p-7;
}

void expect_close(const char *what, const float *got, const double *wanted, size_t rows, size_t cols,
                  double tolerance) {
    double largest = 0;
    for (size_t i = 0; i < rows * cols; i++)
        largest = fmax(largest, fabs(wanted[i]));
    size_t wrong = 0, first = 0, last = 0;
    for (size_t i = 0; i < rows * cols; i++) {
        if (fabs(got[i] - wanted[i]) <= tolerance * (fabs(wanted[i]) + largest / 4))
            continue;
        first = wrong++ ? first : i;
        last = i;
    }
    EXPECT(!wrong,
           "%s[%zu, %zu] is %.9g, not %.9g; %zu of %zu x %zu are wrong, the last at [%zu, %zu] "
           "(tolerance %g, largest value %g)",
           what, first / cols, first % cols, got[first], wanted[first], wrong, rows, cols, last / cols,
           last % cols, tolerance, largest);
}

void expect_same_bits(const char *what, const float *got, const float *wanted, size_t count) {
    for (size_t i = 0; i < count; i++)
        EXPECT(memcmp(&got[i], &wanted[i], sizeof(float)) == 0, "%s[%zu] is %a (%g), not exactly %a (%g)",
               what, i, got[i], got[i], wanted[i], wanted[i]);
}

static double root_mean_square(const double *x, int width, double epsilon) {
    double squares = 0;
    for (int i = 0; i < width; i++)
        squares += x[i] * x[i];
    return sqrt(squares / width + epsilon);
}

void reference_norm(double *out, const double *x, const float *gain, int width, double epsilon) {
    double rms = root_mean_square(x, width, epsilon);
    for (int i = 0; i < width; i++)
        out[i] = x[i] / rms * gain[i];
}

void reference_norm_backward(double *d, double *d_gain, const double *x, const float *gain, int width,
                             double epsilon) {
    double rms = root_mean_square(x, width, epsilon), d_rms = 0;
    for (int i = 0; i < width; i++) {
        d_gain[i] += d[i] * x[i] / rms;
        d_rms -= d[i] * gain[i] * x[i] / (rms * rms);
    }
    for (int i = 0; i < width; i++)
        d[i] = d[i] * gain[i] / rms + d_rms * x[i] / (width * rms);
}

double *widened(const float *values, size_t count) {
    double *wide = HOST(double, count);
    for (size_t i = 0; i < count; i++)
        wide[i] = values[i];
    return wide;
}
