// The operations that treat each row alone: embed, gather, scatter, norm and swiglu.
#include "tests/kernels/cases.h"
#include "tests/kernels/texts.h"

typedef struct {
    int32_t rows, width;
} Size;

static const Size sizes[] = {{1, 8}, {5, 61}, {300, 576}, {33, 4104}};

static Size size_for(const Device *device, size_t index) {
    Size size = sizes[index];
    if (device->kind == DEVICE_CUDA)
        size.width = ROUND_UP(size.width, 8);
    describe("%d rows of %d", size.rows, size.width);
    return size;
}

static void check_embed(Device *device, int32_t rows, int32_t width) {
    enum { VOCAB = 101 };
    size_t count = (size_t)rows * width, table_count = (size_t)VOCAB * width;
    float *table = random_operands(device, table_count, 1), *d_x = random_floats(count, 1);
    float *d_table = random_floats(table_count, 1), *wanted_x = HOST(float, count);
    double *wanted_d_table = widened(d_table, table_count);
    int32_t *tokens = HOST(int32_t, rows);
    for (int32_t row = 0; row < rows; row++) {
        tokens[row] = row % 3 ? (int32_t)(next_random() % VOCAB) : VOCAB - 1;
        for (int32_t i = 0; i < width; i++) {
            wanted_x[row * width + i] = table[tokens[row] * width + i];
            wanted_d_table[tokens[row] * width + i] += d_x[row * width + i];
        }
    }
    float *x = test_poisoned_floats(device, count), *sums = test_upload_floats(device, d_table, table_count);
    const void *whole = test_upload_operand(device, table, table_count);
    const int32_t *ids = test_upload(device, tokens, rows * sizeof(int32_t));
    device->ops->embed(device, x, whole, (Span){0, VOCAB}, ids, rows, width);
    expect_same_bits("x", test_download_floats(device, x, count), wanted_x, count);

    // Three shards, one of them empty, add up to the same bits.
    const Span shards[] = {{0, 40}, {40, 0}, {40, VOCAB - 40}};
    float *parts = test_poisoned_floats(device, LENGTH(shards) * count);
    for (size_t i = 0; i < LENGTH(shards); i++) {
        const void *held = test_upload_operand(device, table + (size_t)shards[i].first * width,
                                               (size_t)shards[i].count * width);
        device->ops->embed(device, parts + i * count, held, shards[i], ids, rows, width);
    }
    device->ops->add_parts(device, parts, parts + 2 * count, parts, 2, (int64_t)count, (int64_t)count);
    expect_same_bits("x from shards", test_download_floats(device, parts, count), wanted_x, count);
    device->ops->embed_backward(device, sums, test_upload_floats(device, d_x, count),
                                upload_token_rows(device, tokens, rows, VOCAB), width);
    expect_close("d_table", test_download_floats(device, sums, table_count), wanted_d_table, VOCAB, width,
                 float_tolerance(device));
}

void embed_matches_reference(Device *device) {
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        Size size = size_for(device, i);
        check_embed(device, size.rows, size.width);
    }
}

void gather_and_scatter_move_rows(Device *device) {
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        Size size = size_for(device, i);
        size_t width = size.width, few = size.rows * width, many = 2 * few, row_bytes = width * sizeof(float);
        const int32_t *order = random_order(2 * size.rows);
        const int32_t *index = test_upload(device, order, size.rows * sizeof(int32_t));
        float *source = random_floats(many, 1), *target = random_floats(many, 1), *picked = HOST(float, few);
        float *gathered = test_poisoned_floats(device, few),
              *scattered = test_upload_floats(device, target, many);
        for (int32_t row = 0; row < size.rows; row++) {
            memcpy(picked + row * width, source + order[row] * width, row_bytes);
            memcpy(target + order[row] * width, source + order[row] * width, row_bytes);
        }
        device->ops->gather(device, gathered, test_upload_floats(device, source, many), index, size.rows,
                            row_bytes);
        device->ops->scatter(device, scattered, gathered, index, size.rows, row_bytes);
        expect_same_bits("gathered", test_download_floats(device, gathered, few), picked, few);
        expect_same_bits("scattered", test_download_floats(device, scattered, many), target, many);
    }
}

static void check_norm(Device *device, int32_t rows, int32_t width) {
    const float epsilon = 0.01F;
    size_t count = (size_t)rows * width;
    float *x = random_floats(count, 0.5F), *gain = random_operands(device, width, 1);
    float *d_out = random_floats(count, 1), *d_before = random_floats(count, 1);
    double *wide_x = widened(x, count), *wanted = HOST(double, count);
    double *wanted_d_x = widened(d_out, count), *wanted_d_gain = HOST(double, width);
    for (size_t at = 0; at < count; at += width) {
        reference_norm(wanted + at, wide_x + at, gain, width, epsilon);
        reference_norm_backward(wanted_d_x + at, wanted_d_gain, wide_x + at, gain, width, epsilon);
    }
    for (size_t at = 0; at < count; at++)
        wanted_d_x[at] += d_before[at];

    Norm norm = {rows, width, epsilon, test_upload_floats(device, x, count),
                 test_upload_operand(device, gain, width)};
    void *out = test_poisoned_operand(device, count), *d_x_operand = test_poisoned_operand(device, count);
    void *d_gain = test_poisoned_operand(device, width), *alone = test_poisoned_operand(device, width);
    float *d_x = test_upload_floats(device, d_before, count);
    device->ops->norm(device, out, &norm);
    device->ops->norm_backward(device, d_x, d_x_operand, d_gain, test_upload_floats(device, d_out, count),
                               &norm);
    device->ops->norm(device, alone, &(Norm){1, width, epsilon, norm.x + count - width, norm.gain});

    float *got = test_download_operand(device, out, count),
          *got_d_x = test_download_floats(device, d_x, count);
    expect_close("out", got, wanted, rows, width, operand_tolerance(device));
    expect_same_bits("the last row alone", test_download_operand(device, alone, width), got + count - width,
                     width);
    expect_close("d_x", got_d_x, wanted_d_x, rows, width, float_tolerance(device));
    test_round_to_operand(device, got_d_x, count);
    expect_same_bits("d_x_operand", test_download_operand(device, d_x_operand, count), got_d_x, count);
    expect_close("d_gain", test_download_operand(device, d_gain, width), wanted_d_gain, 1, width,
                 operand_tolerance(device));
}

void norm_matches_reference(Device *device) {
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        Size size = size_for(device, i);
        check_norm(device, size.rows, size.width);
    }
}

static void check_swiglu(Device *device, int32_t rows, int32_t width) {
    size_t count = (size_t)rows * width;
    float *gate_up = random_operands(device, 2 * count, 2), *d_out = random_operands(device, count, 1);
    // Gates whose exp overflows, in either direction.
    gate_up[0] = -200, gate_up[1] = 200;
    gate_up[width + 1] = d_out[1] = 0x1p-6F;
    double *wanted = HOST(double, count), *wanted_d = HOST(double, 2 * count);
    for (size_t at = 0; at < count; at++) {
        size_t gate_at = at + at / width * width, up_at = gate_at + width;
        double gate = gate_up[gate_at], up = gate_up[up_at], sigmoid = 1 / (1 + exp(-gate));
        wanted[at] = gate * sigmoid * up;
        wanted_d[gate_at] = d_out[at] * up * (sigmoid + gate * sigmoid * (1 - sigmoid));
        wanted_d[up_at] = d_out[at] * gate * sigmoid;
    }
    void *input = test_upload_operand(device, gate_up, 2 * count);
    void *out = test_poisoned_operand(device, count), *d_input = test_poisoned_operand(device, 2 * count);
    device->ops->swiglu(device, out, input, rows, width);
    device->ops->swiglu_backward(device, d_input, test_upload_operand(device, d_out, count), input, rows,
                                 width);
    expect_close("out", test_download_operand(device, out, count), wanted, rows, width,
                 operand_tolerance(device));
    expect_close("d_gate_up", test_download_operand(device, d_input, 2 * count), wanted_d, rows,
                 2 * (size_t)width, operand_tolerance(device));
}

void swiglu_matches_reference(Device *device) {
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        Size size = size_for(device, i);
        check_swiglu(device, size.rows, size.width);
    }
}
