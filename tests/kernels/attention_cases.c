#include "tests/kernels/cases.h"
#include "tests/kernels/texts.h"

// Prefixes that end inside a page and at the end of one, and texts that cross tiles and segments.
static const TextPart parts[] = {{1},         {37},       {5, true}, {70, true}, {1, true}, {300},
                                 {333, true}, {20, true}, {64},      {32, true}, {257}};
enum { ROWS = 1120, LONGEST = 633 };

static const HeadShape shapes[] = {{2, 2, 128}, {3, 1, 64}, {12, 2, 16}, {7, 1, 32}, {2, 1, 10}, {4, 1, 128}};

typedef struct {
    HeadShape shape;
    size_t width;     // heads × head_dim
    float *q, *d_out; // [ROWS, heads, head_dim]
    float *kv;        // [ROWS, kv_heads, 2, head_dim]
} Inputs;

static bool supports(const Device *device, HeadShape shape) {
    return device->kind == DEVICE_CPU || shape.head_dim % 16 == 0;
}

// Large queries give a few keys most of the weight, so that one wrong key shows in a long text.
static Inputs random_inputs(Device *device, HeadShape shape) {
    describe("%d/%d heads of %d", shape.heads, shape.kv_heads, shape.head_dim);
    Inputs inputs = {shape, (size_t)shape.heads * shape.head_dim};
    inputs.q = random_operands(device, ROWS * inputs.width, 2);
    inputs.d_out = random_operands(device, ROWS * inputs.width, 1);
    inputs.kv = random_operands(device, (size_t)ROWS * shape.kv_heads * 2 * shape.head_dim, 1);
    return inputs;
}

static KvCache upload_cache(Device *device, const Inputs *inputs, const Presented *texts) {
    int64_t kv_heads = inputs->shape.kv_heads, pair = 2 * inputs->shape.head_dim, slots = texts->slot_count;
    float *cache = HOST(float, kv_heads *slots *pair);
    for (int64_t at = 0; at < kv_heads * slots; at++) {
        int64_t row = texts->slot_sources[at % slots];
        for (int64_t i = 0; i < pair; i++)
            cache[at * pair + i] = row < 0 ? NAN : inputs->kv[(row * kv_heads + at / slots) * pair + i];
    }
    return (KvCache){test_upload_operand(device, cache, kv_heads * slots * pair), slots};
}

typedef struct {
    Attention attention;
    Batch batch;
    float *out; // on the host
} Forward;

static Forward run_forward(Device *device, const Inputs *inputs, const Presented *texts) {
    size_t rows = texts->batch.rows, width = inputs->width;
    float *q = HOST(float, rows *width);
    for (size_t row = 0; row < rows; row++)
        memcpy(q + row * width, inputs->q + texts->row_sources[row] * width, width * sizeof(float));
    Forward forward = {{inputs->shape, test_upload_operand(device, q, rows * width),
                        upload_cache(device, inputs, texts), test_poisoned_operand(device, rows * width),
                        test_poisoned_floats(device, rows * inputs->shape.heads)},
                       test_stage(device, &texts->batch, inputs->shape)};
    device->ops->attention(device, &forward.attention, &forward.batch);
    forward.out = test_download_operand(device, forward.attention.out, rows * width);
    return forward;
}

typedef struct {
    double *out, *d_q, *d_kv;
} Reference;

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

// One head of one row, which sees the rows `seen`.
static void reference_query(Reference *wanted, const Inputs *inputs, int64_t row, int64_t head,
                            const int32_t *seen, int32_t count) {
    int64_t heads = inputs->shape.heads, kv_heads = inputs->shape.kv_heads, dim = inputs->shape.head_dim;
    int64_t at = (row * heads + head) * dim;
    const float *kv = inputs->kv + head / (heads / kv_heads) * 2 * dim, *q = inputs->q + at,
                *d_out = inputs->d_out + at;
    double weights[LONGEST], d_weights[LONGEST], total = 0, mean = 0, scale = 1 / sqrt((double)dim);
    for (int32_t j = 0; j < count; j++) {
        const float *key = kv + seen[j] * kv_heads * 2 * dim;
        weights[j] = exp(dot(q, key, dim) * scale);
        d_weights[j] = dot(d_out, key + dim, dim);
        total += weights[j];
        mean += weights[j] * d_weights[j];
    }
    for (int32_t j = 0; j < count; j++) {
        const float *key = kv + seen[j] * kv_heads * 2 * dim;
        double weight = weights[j] / total, d_score = weight * (d_weights[j] - mean / total) * scale;
        double *d_key = wanted->d_kv + (seen[j] * heads + head) * 2 * dim;
        for (int64_t i = 0; i < dim; i++) {
            wanted->out[at + i] += weight * key[dim + i];
            wanted->d_q[at + i] += d_score * key[i];
            d_key[i] += d_score * q[i];
            d_key[dim + i] += weight * d_out[i];
        }
    }
}

static Reference reference_attention(const Inputs *inputs) {
    size_t count = ROWS * inputs->width;
    Reference wanted = {HOST(double, count), HOST(double, count), HOST(double, 2 * count)};
    int32_t seen[LONGEST] = {0}, prompt_rows = 0, row = 0;
    for (size_t part = 0; part < LENGTH(parts); part++) {
        int32_t length = parts[part].answers ? prompt_rows : 0;
        for (int32_t i = 0; i < parts[part].rows; i++, row++) {
            seen[length++] = row;
            for (int32_t head = 0; head < inputs->shape.heads; head++)
                reference_query(&wanted, inputs, row, head, seen, length);
        }
        prompt_rows = parts[part].answers ? prompt_rows : length;
    }
    return wanted;
}

static AttentionGradients run_backward(Device *device, const Inputs *inputs, const Forward *forward) {
    size_t rows = forward->batch.rows, first = forward->batch.earlier_slots, count = rows * inputs->width;
    size_t keys = (first + rows) * d_kv_entries(inputs->shape, &forward->batch) * 2 * inputs->shape.head_dim;
    AttentionGradients gradients = {test_upload_operand(device, inputs->d_out + first * inputs->width, count),
                                    test_poisoned_floats(device, count), test_poisoned_floats(device, keys),
                                    test_poisoned_floats(device, rows * inputs->shape.heads)};
    device->ops->attention_backward(device, &gradients, &forward->attention, &forward->batch);
    return (AttentionGradients){.d_q = test_download_floats(device, gradients.d_q, count),
                                .d_kv = test_download_floats(device, gradients.d_kv, keys)};
}

// Slices end inside prompts and answers, between them, and after one row.
static void check_slices(Device *device, const Inputs *inputs, const Presented *whole,
                         const Reference *wanted, int32_t summed_heads) {
    static const int32_t cuts[] = {0, 20, 38, 50, 51, 300, 560, 750, 900, ROWS};
    HeadShape shape = inputs->shape;
    size_t pair = 2 * (size_t)shape.head_dim, width = shape.heads / summed_heads * pair;
    float *d_kv = HOST(float, ROWS *width);
    double tolerance = 4 * operand_tolerance(device), *wanted_d_kv = HOST(double, ROWS *width);
    for (size_t i = 0; i + 1 < LENGTH(cuts); i++) {
        describe("%d/%d heads of %d, %d summed, from row %d", shape.heads, shape.kv_heads, shape.head_dim,
                 summed_heads, cuts[i]);
        Presented slice = slice_of(*whole, cuts[i], cuts[i + 1]);
        slice.batch.summed_heads = summed_heads;
        Forward forward = run_forward(device, inputs, &slice);
        AttentionGradients got = run_backward(device, inputs, &forward);
        expect_close("d_q", got.d_q, wanted->d_q + cuts[i] * inputs->width, slice.batch.rows, inputs->width,
                     tolerance);
        for (size_t at = 0; at < cuts[i + 1] * width; at++)
            d_kv[at] += got.d_kv[at];
    }
    for (size_t at = 0; at < 2 * inputs->width * ROWS; at++)
        wanted_d_kv[at / pair / summed_heads * pair + at % pair] += wanted->d_kv[at];
    expect_close("d_kv of all slices", d_kv, wanted_d_kv, ROWS, width, tolerance);
}

void attention_matches_reference(Device *device) {
    Presented texts = present_texts(parts, LENGTH(parts), (Presentation){0});
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        if (!supports(device, shapes[i]))
            continue;
        Inputs inputs = random_inputs(device, shapes[i]);
        Reference wanted = reference_attention(&inputs);
        // The probabilities and their gradients are operands too.
        double tolerance = 2 * operand_tolerance(device);
        Forward forward = run_forward(device, &inputs, &texts);
        expect_close("out", forward.out, wanted.out, ROWS, inputs.width, tolerance);
        AttentionGradients got = run_backward(device, &inputs, &forward);
        expect_close("d_q", got.d_q, wanted.d_q, ROWS, inputs.width, 2 * tolerance);
        expect_close("d_kv", got.d_kv, wanted.d_kv, ROWS, 2 * inputs.width, 2 * tolerance);
        AttentionGradients again = run_backward(device, &inputs, &forward);
        expect_same_bits("d_q of a second run", again.d_q, got.d_q, ROWS * inputs.width);
        expect_same_bits("d_kv of a second run", again.d_kv, got.d_kv, 2 * inputs.width * ROWS);
        int32_t group = shapes[i].heads / shapes[i].kv_heads;
        if (device->kind == DEVICE_CUDA || shapes[i].head_dim <= 32) // a CPU has one kernel for all
            check_slices(device, &inputs, &texts, &wanted, group % 2 ? group : group / 2);
    }
}

void attention_rows_ignore_batch_and_pages(Device *device) {
    static const struct {
        const char *name;
        Presentation how;
    } ways[] = {
        {"whole, scattered", {.scattered = true}},
        {"chunks of 45, unshared", {.scattered = true, .unshared = true, .chunk = 45, .skip = 1}},
        {"chunks of 3", {.scattered = true, .chunk = 3, .skip = 6}},
        {"decode of many", {.scattered = true, .chunk = 1, .skip = 3}},
        {"decode of a few, unshared", {.scattered = true, .unshared = true, .chunk = 1, .skip = 254}},
    };
    Presented whole = present_texts(parts, LENGTH(parts), (Presentation){0});
    for (size_t i = 0; i < LENGTH(shapes); i++) {
        HeadShape shape = shapes[i];
        if (!supports(device, shape))
            continue;
        Inputs inputs = random_inputs(device, shape);
        const float *wanted = run_forward(device, &inputs, &whole).out;
        for (size_t way = 0; way < LENGTH(ways); way++) {
            Presented texts = present_texts(parts, LENGTH(parts), ways[way].how);
            const float *got = run_forward(device, &inputs, &texts).out;
            for (int32_t row = 0; row < texts.batch.rows; row++) {
                describe("%d/%d heads of %d, %s, row %d at position %d", shape.heads, shape.kv_heads,
                         shape.head_dim, ways[way].name, row, texts.batch.positions[row]);
                expect_same_bits("out", got + row * inputs.width,
                                 wanted + texts.row_sources[row] * inputs.width, inputs.width);
            }
        }
    }
}
