// The operations on runs of weights, which start at any element, and the tallies.
#include "base/convert.h"
#include "kernels/formulas.h"
#include "tests/kernels/cases.h"

static const int64_t counts[] = {1, 7, 1030, 140001};

// Each run starts `skip` elements into its allocation, and ends with it.
static float *upload_run(Device *device, const float *values, int64_t count, int64_t skip) {
    float *run = test_poisoned_floats(device, skip + count) + skip;
    device->ops->upload(device, run, values, count * sizeof(float));
    return run;
}

static void *poisoned_operand_run(Device *device, int64_t count, int64_t skip) {
    return (char *)test_poisoned_operand(device, skip + count) + skip * dtype_size(device->operand);
}

static int32_t *upload_sums(Device *device, const int32_t *sums, int64_t count, int64_t skip) {
    return (int32_t *)upload_run(device, (const float *)sums, count, skip);
}

// The values in units of 2^-bits, which they are cut to.
static int32_t *as_sums(float *values, int64_t count, int bits) {
    int32_t *sums = HOST(int32_t, count);
    for (int64_t at = 0; at < count; at++) {
        sums[at] = (int32_t)ldexpf(values[at], bits);
        values[at] = ldexpf((float)sums[at], -bits);
    }
    return sums;
}

static float largest_of(TensorStats stats) {
    float largest = 0;
    memcpy(&largest, &(uint32_t){(uint32_t)stats.largest}, sizeof largest);
    return largest;
}

// More runs than one launch takes, twice over. Magnitudes go from below the unit to where floats are whole.
void narrow_and_accumulate_take_unaligned_runs(Device *device) {
    enum { RUNS = 35 };
    const int64_t lengths[] = {1, 7, 0, 1030, 8196};
    const float scale = 0x1p26F;
    Accumulation runs[RUNS];
    float *values[RUNS];
    TensorStats *stats = test_upload(device, (TensorStats[RUNS]){0}, RUNS * sizeof(TensorStats));
    for (int64_t i = 0; i < RUNS; i++) {
        int64_t count = i == 0 ? 140000 : lengths[i % LENGTH(lengths)];
        values[i] = random_floats(count + 1, 1);
        for (int64_t at = 0; at < count; at++)
            values[i][at] = ldexpf(values[i][at], -(int)(at % 30));
        void *operand = poisoned_operand_run(device, count + 1, i % 4);
        device->ops->narrow(device, operand, upload_run(device, values[i], count + 1, i % 3), count);
        test_round_to_operand(device, values[i], count);
        expect_same_bits("operand", test_download_operand(device, operand, count), values[i], count);
        int32_t *sums = (int32_t *)test_poisoned_floats(device, count + 1 + i % 2) + i % 2;
        runs[i] = (Accumulation){sums, operand, count, 0, stats + i, scale};
    }
    device->ops->accumulate(device, runs, RUNS, true);
    device->ops->accumulate(device, runs, RUNS, false);
    const TensorStats *found = test_download(device, stats, RUNS * sizeof(TensorStats));
    for (int64_t i = 0; i < RUNS; i++) {
        describe("run %d", (int)i);
        const int32_t *sums = test_download(device, runs[i].sums, (runs[i].count + 1) * sizeof(int32_t));
        float largest = 0;
        for (int64_t at = 0; at < runs[i].count; at++) {
            EXPECT(sums[at] == 2 * llrint((double)values[i][at] * scale), "sum %d is %d", (int)at, sums[at]);
            largest = fmaxf(largest, fabsf(values[i][at]));
        }
        ck_assert(sums[runs[i].count] == -1 && largest_of(found[i]) == largest && found[i].hash == 0);
    }
}

// Adds these multiples of 2^28 to one element, and their opposites to its neighbour, as operands or as sums.
static TensorStats add_in_turn(Device *device, const float *terms, int32_t count, int64_t length,
                               bool as_operands) {
    Accumulation run = {test_upload(device, HOST(int32_t, length), length * sizeof(int32_t)),
                        NULL,
                        length,
                        (int64_t)1 << 33,
                        test_upload(device, &(TensorStats){0}, sizeof(TensorStats)),
                        0x1p28F};
    float *values = HOST(float, count *length), total = 0;
    for (int32_t i = 0; i < count; i++) {
        values[i * length + length - 2] = terms[i];
        values[i * length + length - 1] = -terms[i];
        total += terms[i];
        run.terms = test_upload_operand(device, values + i * length, length);
        if (as_operands)
            device->ops->accumulate(device, &run, 1, false);
    }
    if (!as_operands) {
        run.terms = upload_sums(device, as_sums(values, count * length, 28), count * length, 0);
        device->ops->add_sums(device, &run, count, length);
    }
    const int32_t *sums = test_download(device, run.sums, length * sizeof(int32_t));
    if (fabsf(total) < 8)
        ck_assert(sums[0] == 0 && sums[length - 2] == (int32_t)total * (1 << 28) &&
                  sums[length - 1] == -sums[length - 2]);
    return *(TensorStats *)test_download(device, run.stats, sizeof(TensorStats));
}

void sums_show_an_overflow_only_if_it_lasts(Device *device) {
    for (int variant = 0; variant < 4; variant++) {
        int64_t length = 4100 + variant % 2;
        bool as_operands = variant / 2;
        describe("variant %d", variant);
        ck_assert(add_in_turn(device, (float[]){7, -6, 7, -5}, 3, length, as_operands).hash != 0);
        ck_assert(add_in_turn(device, (float[]){7, -6, 7, -5}, 4, length, as_operands).hash == 0);
        ck_assert(add_in_turn(device, (float[]){7, 7, -6, -5}, 4, length, as_operands).hash == 0);
        ck_assert(add_in_turn(device, (float[]){7, 7, 7, 7, 4}, 5, length, as_operands).hash != 0);
    }
    ck_assert(largest_of(add_in_turn(device, (float[]){1, 256}, 2, 8, true)) == 256);
    ck_assert(isinf(largest_of(add_in_turn(device, (float[]){-INFINITY, 1}, 2, 8, true))));
    ck_assert(isnan(largest_of(add_in_turn(device, (float[]){1, NAN, INFINITY}, 3, 8, true))));
}

static void check_adamw(Device *device, int64_t count, int64_t skip) {
    const double rate = 0.1, beta1 = 0.9, beta2 = 0.99, epsilon = 1e-3, decay = 0.1, clip = 0.5;
    float *initial = random_floats(count, 1), *zeros = HOST(float, count);
    double *master = widened(initial, count), *first = HOST(double, count), *second = HOST(double, count);
    AdamState state = {{1, count, 0, count},
                       upload_run(device, initial, count, skip),
                       upload_run(device, zeros, count, 1),
                       upload_run(device, zeros, count, 2),
                       NULL,
                       poisoned_operand_run(device, count, skip)};
    for (int step = 1; step <= 3; step++) {
        float *gradient = random_floats(count, 1);
        double first_bias = 1 - pow(beta1, step), second_bias = 1 - pow(beta2, step);
        state.gradient = upload_sums(device, as_sums(gradient, count, 26), count, 3);
        device->ops->adamw(device, &state,
                           (AdamStep){clip * 0x1p-26, 1 - beta1, 1 - beta2, rate / first_bias,
                                      1 / sqrt(second_bias), epsilon, rate * decay});
        for (int64_t i = 0; i < count; i++) {
            first[i] = beta1 * first[i] + (1 - beta1) * clip * gradient[i];
            second[i] = beta2 * second[i] + (1 - beta2) * clip * gradient[i] * clip * gradient[i];
            master[i] -= rate * (decay * master[i] +
                                 first[i] / first_bias / (sqrt(second[i] / second_bias) + epsilon));
        }
    }
    double tolerance = float_tolerance(device);
    float *got = test_download_floats(device, state.master, count);
    expect_close("master", got, master, 1, count, tolerance);
    expect_close("first moment", test_download_floats(device, state.first_moment, count), first, 1, count,
                 tolerance);
    expect_close("second moment", test_download_floats(device, state.second_moment, count), second, 1, count,
                 tolerance);
    test_round_to_operand(device, got, count);
    expect_same_bits("weights", test_download_operand(device, state.weights, count), got, count);
}

void adamw_matches_reference(Device *device) {
    for (int64_t i = 0; i < (int64_t)LENGTH(counts); i++) {
        describe("%d weights", (int)counts[i]);
        check_adamw(device, counts[i], i);
    }
}

void adamw_hashes_its_weights(Device *device) {
    const Region regions[] = {
        {1, 1, 0, 1}, {36, 1000, 5, 1000}, {301, 67, 9, 100}, {30, 4104, 1LL << 33, 8208}};
    for (size_t i = 0; i < LENGTH(regions); i++) {
        Region region = regions[i];
        int64_t count = region.rows * region.cols;
        describe("%d rows of %d", (int)region.rows, (int)region.cols);
        float *zeros = HOST(float, count);
        TensorStats *stats =
            test_upload(device, (TensorStats[]){{.hash = 7}, {.hash = 7}}, 2 * sizeof(TensorStats));
        AdamState state = {region,
                           test_upload_floats(device, random_floats(count, 1), count),
                           test_upload_floats(device, zeros, count),
                           test_upload_floats(device, zeros, count),
                           upload_sums(device, as_sums(random_floats(count, 1), count, 26), count, 0),
                           test_poisoned_operand(device, count),
                           stats};
        device->ops->adamw(device, &state, (AdamStep){1, 0.1F, 0.01F, 0.1F, 10, 1e-8F, 0});
        device->ops->stats_hash(device, stats + 1, state.master, region);
        const TensorStats *got = test_download(device, stats, 2 * sizeof(TensorStats));
        ck_assert_uint_eq(got[0].hash, got[1].hash);
    }
}

// How far weights that start at 0 move in many steps, on noisy gradients whose sizes span a model's.
static float *travel(Device *device, const float *noise, int64_t count, int steps, bool has_byte_moments) {
    const double beta1 = 0.9, beta2 = 0.999;
    float *zeros = HOST(float, count), *gradient = HOST(float, count);
    int32_t *sums = test_poisoned(device, count * sizeof(int32_t));
    AdamState state = {{1, count, 0, count},
                       test_upload_floats(device, zeros, count),
                       test_upload_floats(device, zeros, count),
                       test_upload_floats(device, zeros, count),
                       sums,
                       test_poisoned_operand(device, count),
                       .has_byte_moments = has_byte_moments};
    for (int step = 1; step <= steps; step++) {
        for (int64_t i = 0; i < count; i++)
            gradient[i] = ldexpf(noise[(step - 1) * count + i] + (i % 2 ? 0.3F : -0.3F), -2 - (int)(i % 23));
        device->ops->upload(device, sums, as_sums(gradient, count, 30), count * sizeof(int32_t));
        device->ops->adamw(device, &state,
                           (AdamStep){0x1p-30F, 1 - beta1, 1 - beta2, 1 / (1 - pow(beta1, step)),
                                      1 / sqrt(1 - pow(beta2, step)), 1e-8F, 0, random_at(1, step)});
    }
    return test_download_floats(device, state.master, count);
}

// Rounding to nearest would stall the second moment, and the weights would go several times too far.
void adamw_with_byte_moments_stays_near_fp32(Device *device) {
    enum { STEPS = 2000 };
    for (int64_t count = 255; count <= 256; count++) {
        const float *noise = random_floats(STEPS * count, 1);
        const float *wanted = travel(device, noise, count, STEPS, false),
                    *got = travel(device, noise, count, STEPS, true);
        double bias = 0, squares = 0;
        for (int64_t i = 0; i < count; i++) {
            double error = got[i] / wanted[i] - 1;
            bias += error / (double)count;
            squares += error * error / (double)count;
        }
        EXPECT(fabs(bias) < 0.05 && sqrt(squares) < 0.15, "off by %g, and by %g on average", sqrt(squares),
               bias);
    }
}

void byte_floats_are_copied_and_hashed_in_any_box(Device *device) {
    enum { HEIGHT = 70, WIDTH = 160, SIZE = HEIGHT * WIDTH };
    uint8_t *codes = HOST(uint8_t, SIZE);
    for (int at = 0; at < SIZE; at++)
        codes[at] = (uint8_t)random_at(2, at);
    const uint8_t *whole = test_upload(device, codes, SIZE);
    for (int64_t cols = 47; cols <= 48; cols++) {
        Dtype dtype = cols % 2 ? DTYPE_SIGNED8 : DTYPE_UNSIGNED8;
        Region region = {HEIGHT, cols, cols, WIDTH};
        uint8_t *box = test_poisoned(device, HEIGHT * cols);
        float *wide = HOST(float, HEIGHT *cols);
        for (int64_t row = 0; row < HEIGHT; row++)
            dtype_widen(wide + row * cols, codes + row * WIDTH + cols, dtype, cols);
        TensorStats *stats = test_upload(device, (TensorStats[2]){0}, 2 * sizeof(TensorStats));
        device->ops->copy_boxes(device,
                                &(BoxCopy){box, whole + cols, HEIGHT, cols, cols, WIDTH, dtype, dtype}, 1);
        device->ops->stats_hash_bytes(device, stats, box, dtype, region);
        device->ops->stats_hash(device, stats + 1, test_upload_floats(device, wide, HEIGHT * cols), region);
        const TensorStats *got = test_download(device, stats, 2 * sizeof(TensorStats));
        ck_assert_uint_eq(got[0].hash, got[1].hash);
    }
}

void initial_weights_follow_logical_indices(Device *device) {
    const Region regions[] = {{1, 1, 0, 1}, {1, 20001, 5, 20001}, {301, 67, ((int64_t)1 << 33) + 9, 1000}};
    for (size_t i = 0; i < LENGTH(regions); i++) {
        Region region = regions[i];
        int64_t count = region.rows * region.cols;
        describe("%d rows of %d", (int)region.rows, (int)region.cols);
        float *values = test_poisoned_floats(device, count + 1) + 1, *wanted = HOST(float, count);
        device->ops->initialize(device, values, region, 77, 1, 0.02F);
        for (int64_t at = 0; at < count; at++)
            wanted[at] = 1 + 0.02F * initial_weight(77, region.first + at / region.cols * region.stride +
                                                            at % region.cols);
        expect_same_bits("values", test_download_floats(device, values, count), wanted, count);
    }
}

enum { ROWS = 401, COLS = 353, COUNT = ROWS * COLS };
static const float square_scale = 0.125F;
static const int64_t first_index = (int64_t)1 << 32;

static TensorStats reference_stats(const float *values) {
    TensorStats stats = {0};
    for (int64_t at = 0; at < COUNT; at++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[at], sizeof bits);
        stats.hash += hash_term(first_index + at, bits);
    }
    return stats;
}

// Sums the values as dense shards of a matrix with `cols` columns.
static TensorStats stats_in_shards(Device *device, const float *values, int64_t cols, int64_t shards) {
    TensorStats *stats = test_upload(device, &(TensorStats){0}, sizeof(TensorStats));
    for (int64_t shard = 0; shard < shards; shard++) {
        int64_t start = part_start(cols, shards, shard);
        Region region = {COUNT / cols, part_start(cols, shards, shard + 1) - start, first_index + start,
                         cols};
        int64_t count = region.rows * region.cols;
        float *dense = HOST(float, count);
        for (int64_t row = 0; row < region.rows; row++)
            memcpy(dense + row * region.cols, values + row * cols + start, region.cols * sizeof(float));
        const float *run = upload_run(device, dense, count, shard % 4);
        device->ops->stats_sums(device, stats,
                                upload_sums(device, as_sums(dense, count, 26), count, shard % 4), count,
                                square_scale * 0x1p-26F);
        device->ops->stats_hash(device, stats, run, region);
    }
    return *(TensorStats *)test_download(device, stats, sizeof(TensorStats));
}

void stats_ignore_the_split(Device *device) {
    const int64_t splits[][2] = {{COUNT, 1}, {COUNT, 7}, {COLS, 1}, {COLS, 5}};
    float *values = random_floats(COUNT, 1);
    values[COUNT / 3] = -7;
    as_sums(values, COUNT, 26);
    TensorStats wanted = reference_stats(values);
    long double squares = 0;
    for (int64_t at = 0; at < COUNT; at++)
        squares += (long double)values[at] * values[at];
    TensorStats whole = stats_in_shards(device, values, COUNT, 1);
    double sum = ldexp((double)stats_squares_sum(whole), -62) / (square_scale * square_scale);
    ck_assert_double_eq_tol(sum / (double)squares, 1, 1e-8);
    for (size_t i = 0; i < LENGTH(splits); i++) {
        TensorStats got = stats_in_shards(device, values, splits[i][0], splits[i][1]);
        ck_assert(largest_of(got) == 7 * 0x1p26F);
        ck_assert(stats_squares_sum(got) == stats_squares_sum(whole));
        ck_assert_uint_eq(got.hash, wanted.hash);
    }
}
