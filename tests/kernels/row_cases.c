// The operations that treat each row alone: embed, gather, scatter, norm and swiglu.
#include "tests/kernels/cases.h"
#include "tests/kernels/texts.h"

typedef struct {
    int32_t rows, width;
} Size;

static const Size sizes[] = {{1, 8}, {5, 61}, {300, 576}, {33, 4104}, {2, 9000}};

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
    float *table = random_operands(device, table_count, 1), *d_x = random_operands(device, count, 1);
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
    void *x = test_poisoned_operand(device, count);
    float *sums = test_upload_floats(device, d_table, table_count);
    const void *whole = test_upload_operand(device, table, table_count);
    const int32_t *ids = test_upload(device, tokens, rows * sizeof(int32_t));
    device->ops->embed(device, x, whole, (Span){0, VOCAB}, ids, rows, width);
    expect_same_bits("x", test_download_operand(device, x, count), wanted_x, count);

    // Three shards, one of them empty, add up to the same bits.
    const Span shards[] = {{0, 40}, {40, 0}, {40, VOCAB - 40}};
    TreeSum sum = {LENGTH(shards)};
    for (size_t i = 0; i < LENGTH(shards); i++) {
        const void *held = test_upload_operand(device, table + (size_t)shards[i].first * width,
                                               (size_t)shards[i].count * width);
        void *part = test_poisoned_operand(device, count);
        device->ops->embed(device, part, held, shards[i], ids, rows, width);
        sum.parts[i] = part;
    }
    x = test_poisoned_operand(device, count);
    device->ops->add_tree(device, x, &sum, (int64_t)count);
    expect_same_bits("x from shards", test_download_operand(device, x, count), wanted_x, count);
    device->ops->embed_backward(device, sums, test_upload_operand(device, d_x, count),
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

// Each row is the order of one tree's additions, as pairs of the parts that hold the sums so far.
static const struct {
    int32_t parts;
    const char *additions;
} trees[] = {{1, ""},
             {2, "01"},
             {4, "01 23 02"},
             {5, "01 02 03 04"},
             {8, "01 23 45 67 02 46 04"},
             {9, "01 02 34 35 67 68 03 06"}};

// `values` receives what it stands for.
static TreeSum random_sum(Device *device, size_t tree, size_t count, float *values) {
    TreeSum sum = {trees[tree].parts};
    REQUIRE(sum.count > 0);
    float *parts[MAX_LEAVES] = {0}, *addend = random_floats(count, 0.5F);
    for (int32_t i = 0; i < sum.count; i++) {
        parts[i] = random_operands(device, count, 0.5F);
        sum.parts[i] = test_upload_operand(device, parts[i], count);
    }
    const char *additions = trees[tree].additions;
    for (size_t at = 0; at < strlen(additions); at += 3) {
        float *into = parts[additions[at] - '0'], *from = parts[additions[at + 1] - '0'];
        for (size_t i = 0; i < count; i++)
            into[i] += from[i];
        test_round_to_operand(device, into, count);
    }
    sum.addend = tree % 2 ? test_upload_floats(device, addend, count) : NULL;
    for (size_t i = 0; i < count; i++)
        values[i] = parts[0][i] + (sum.addend ? addend[i] : 0);
    return sum;
}

static void check_norm_backward(Device *device, const Norm *norm, size_t tree, const float *x,
                                const float *gain) {
    enum { BANDS = 4 };
    size_t width = norm->width, count = norm->rows * width;
    float *d_out = HOST(float, count), *d_before = random_floats(count, 1);
    NormGradients gradients = {random_sum(device, tree, count, d_out),
                               test_upload_floats(device, d_before, count),
                               test_poisoned_operand(device, count),
                               test_poisoned_floats(device, BANDS * width),
                               CEIL_DIV(norm->rows, BANDS),
                               BANDS,
                               BANDS};
    double *wide_x = widened(x, count), *wanted = widened(d_out, count),
           *wanted_gains = HOST(double, BANDS *width);
    for (size_t at = 0; at < count; at += width)
        reference_norm_backward(wanted + at, wanted_gains + at / width / gradients.band_rows * width,
                                wide_x + at, gain, norm->width, norm->epsilon);
    for (size_t at = 0; at < count; at++)
        wanted[at] += d_before[at];
    device->ops->norm_backward(device, &gradients, norm);
    float *got = test_download_floats(device, gradients.d_x, count);
    expect_close("d_x", got, wanted, norm->rows, width, float_tolerance(device));
    test_round_to_operand(device, got, count);
    expect_same_bits("d_x_operand", test_download_operand(device, gradients.d_x_operand, count), got, count);
    expect_close("d_gains", test_download_floats(device, gradients.d_gains, BANDS * width), wanted_gains,
                 BANDS, width, float_tolerance(device));
}

static void check_norm(Device *device, int32_t rows, int32_t width, size_t tree) {
    size_t count = (size_t)rows * width;
    float *x = HOST(float, count), *gain = random_operands(device, width, 1);
    Norm norm = {rows,
                 width,
                 0.01F,
                 test_poisoned_floats(device, count),
                 test_upload_operand(device, gain, width),
                 random_sum(device, tree, count, x)};
    double *wide_x = widened(x, count), *wanted = HOST(double, count);
    for (size_t at = 0; at < count; at += width)
        reference_norm(wanted + at, wide_x + at, gain, width, norm.epsilon);
    void *out = test_poisoned_operand(device, count), *alone = test_poisoned_operand(device, width);
    device->ops->norm(device, out, &norm);
    device->ops->norm(device, alone, &(Norm){1, width, norm.epsilon, norm.x + count - width, norm.gain});

    float *got = test_download_operand(device, out, count);
    expect_same_bits("x", test_download_floats(device, norm.x, count), x, count);
    expect_close("out", got, wanted, rows, width, operand_tolerance(device));
    expect_same_bits("the last row alone", test_download_operand(device, alone, width), got + count - width,
                     width);
    check_norm_backward(device, &norm, tree, x, gain);
}

void norm_matches_reference(Device *device) {
    for (size_t i = 0; i < LENGTH(sizes) * LENGTH(trees); i++) {
        Size size = size_for(device, i % LENGTH(sizes));
        check_norm(device, size.rows, size.width, i / LENGTH(sizes));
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
