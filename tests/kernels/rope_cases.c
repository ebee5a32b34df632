#include "tests/kernels/cases.h"
#include "tests/kernels/texts.h"

static const TextPart parts[] = {{37}, {5, true}, {70, true}, {1}};
enum { ROWS = 113, POSITIONS = 107, LARGEST_HEAD = 128 };

typedef struct {
    Rope host; // its operands are floats
    int64_t heads, kv_heads, dim, width;
    float *d_q, *d_kv;
    double *turned, *d_qkv;   // [ROWS, width]
    double *d_bias, *d_gains; // [width], and [2, dim]
} Problem;

static Problem random_problem(Device *device, HeadShape shape, bool bias, bool norm) {
    int64_t heads = shape.heads, dim = shape.head_dim, width = (heads + 2 * shape.kv_heads) * dim,
            half = dim / 2;
    float *angles = HOST(float, POSITIONS *dim);
    for (int64_t position = 0; position < POSITIONS; position++)
        for (int64_t i = 0; i < half; i++) {
            double angle = (double)position * pow(1000, -(double)i / (double)half);
            angles[position * dim + i] = (float)cos(angle);
            angles[position * dim + half + i] = (float)sin(angle);
        }
    Problem problem = {{shape, 0.01F, .angles = angles}, heads, shape.kv_heads, dim, width};
    problem.host.qkv = random_operands(device, ROWS * width, 1);
    problem.host.bias = bias ? random_operands(device, width, 1) : NULL;
    problem.host.q_gain = norm ? random_operands(device, dim, 1) : NULL;
    problem.host.k_gain = norm ? random_operands(device, dim, 1) : NULL;
    problem.d_q = random_floats(ROWS * heads * dim, 1);
    problem.d_kv = random_floats(ROWS * heads * 2 * dim, 1);
    problem.turned = HOST(double, ROWS *width);
    problem.d_qkv = HOST(double, ROWS *width);
    problem.d_bias = HOST(double, width);
    problem.d_gains = HOST(double, 2 * dim);
    return problem;
}

static void rotate(double *head, const float *angles, int64_t half, double direction) {
    for (int64_t i = 0; i < half; i++) {
        double low = head[i], high = head[half + i], cosine = angles[i], sine = direction * angles[half + i];
        head[i] = low * cosine - high * sine;
        head[half + i] = high * cosine + low * sine;
    }
}

static void reference_head(Problem *problem, int64_t row, int64_t head, int64_t position) {
    const Rope *rope = &problem->host;
    int64_t heads = problem->heads, dim = problem->dim, at = row * problem->width + head * dim;
    int64_t group = heads / problem->kv_heads;
    bool is_query = head < heads, is_value = head >= heads + problem->kv_heads;
    double x[LARGEST_HEAD] = {0}, *out = problem->turned + at, *d = problem->d_qkv + at;
    for (int64_t i = 0; i < dim; i++) {
        out[i] = x[i] = (double)((const float *)rope->qkv)[at + i] +
                        (rope->bias ? ((const float *)rope->bias)[head * dim + i] : 0);
        d[i] = is_query ? problem->d_q[(row * heads + head) * dim + i] : 0;
        for (int64_t reader = 0; !is_query && reader < heads; reader++)
            if (reader / group == (head - heads) % problem->kv_heads)
                d[i] += problem->d_kv[((row * heads + reader) * 2 + is_value) * dim + i];
    }
    if (!is_value) {
        const float *gain = is_query ? rope->q_gain : rope->k_gain;
        rotate(d, rope->angles + position * dim, dim / 2, -1);
        if (gain) {
            reference_norm(out, x, gain, (int)dim, rope->epsilon);
            reference_norm_backward(d, problem->d_gains + (is_query ? 0 : dim), x, gain, (int)dim,
                                    rope->epsilon);
        }
        rotate(out, rope->angles + position * dim, dim / 2, 1);
    }
    for (int64_t i = 0; i < dim; i++)
        problem->d_bias[head * dim + i] += d[i];
}

static Rope upload_rope(Device *device, const Problem *problem) {
    Rope rope = problem->host;
    rope.qkv = test_upload_operand(device, rope.qkv, ROWS * problem->width);
    rope.angles = test_upload_floats(device, rope.angles, POSITIONS * problem->dim);
    if (rope.bias)
        rope.bias = test_upload_operand(device, rope.bias, problem->width);
    if (rope.q_gain) {
        rope.q_gain = test_upload_operand(device, rope.q_gain, problem->dim);
        rope.k_gain = test_upload_operand(device, rope.k_gain, problem->dim);
    }
    return rope;
}

static void check_forward(Device *device, const Problem *problem, const Rope *rope) {
    Presented texts = present_texts(parts, LENGTH(parts), (Presentation){.scattered = true});
    int64_t dim = problem->dim, q_width = problem->heads * dim, slots = texts.slot_count;
    size_t kv_count = problem->kv_heads * slots * 2 * dim;
    Batch batch = test_stage(device, &texts.batch, rope->shape);
    KvCache kv = {test_poisoned_operand(device, kv_count), slots};
    void *q = test_poisoned_operand(device, ROWS * q_width);
    device->ops->rope(device, q, kv, rope, &batch);

    const float *got_q = test_download_operand(device, q, ROWS * q_width);
    const float *got_kv = test_download_operand(device, kv.data, kv_count);
    float *got = HOST(float, ROWS * problem->width);
    for (int64_t row = 0; row < ROWS; row++)
        memcpy(got + row * problem->width, got_q + row * q_width, q_width * sizeof(float));
    for (int64_t at = 0; at < (int64_t)kv_count; at++) {
        int64_t slot = at / (2 * dim) % slots, row = texts.slot_sources[slot];
        int64_t head = at / (2 * dim) / slots + at / dim % 2 * problem->kv_heads;
        if (row >= 0)
            got[row * problem->width + q_width + head * dim + at % dim] = got_kv[at];
        else
            EXPECT(isnan(got_kv[at]), "unused slot %d was written", (int)slot);
    }
    expect_close("q, k and v", got, problem->turned, ROWS, problem->width, operand_tolerance(device));
}

static float *sum_of_heads(Device *device, float *of_heads, int32_t heads, size_t dim) {
    device->ops->add_parts(device, of_heads, NULL, of_heads, heads, (int64_t)dim, (int64_t)dim);
    return test_download_floats(device, of_heads, dim);
}

// d_kv as attention leaves it for this batch.
static float *upload_d_kv(Device *device, const Problem *problem, const Batch *batch) {
    size_t entries = d_kv_entries(problem->host.shape, batch), pair = 2 * problem->dim,
           summed = problem->heads / entries;
    float *d_kv = HOST(float, ROWS *entries *pair);
    for (size_t at = 0; at < ROWS * problem->heads * pair; at++)
        d_kv[at / pair / summed * pair + at % pair] += problem->d_kv[at];
    return test_upload_floats(device, d_kv, ROWS * entries * pair);
}

static void check_backward(Device *device, const Problem *problem, const Rope *rope, const Batch *host) {
    size_t dim = problem->dim, width = problem->width, q_count = ROWS * problem->heads * dim;
    double tolerance = operand_tolerance(device);
    RopeGradients gradients = {
        .d_q = test_upload_floats(device, problem->d_q, q_count),
        .d_kv = upload_d_kv(device, problem, host),
        .d_qkv = test_poisoned_operand(device, ROWS * width),
        .d_bias = rope->bias ? test_poisoned_operand(device, width) : NULL,
        .d_q_gains = test_poisoned_floats(device, rope->shape.heads * dim),
        .d_k_gains = test_poisoned_floats(device, rope->shape.kv_heads * dim),
    };
    Batch batch = test_stage(device, host, rope->shape);
    device->ops->rope_backward(device, &gradients, rope, &batch);
    expect_close("d_qkv", test_download_operand(device, gradients.d_qkv, ROWS * width), problem->d_qkv, ROWS,
                 width, tolerance);
    if (rope->bias) // which may be summed from the rounded d_qkv
        expect_close("d_bias", test_download_operand(device, gradients.d_bias, width), problem->d_bias, 1,
                     width, 2 * tolerance);
    if (rope->q_gain) {
        expect_close("d_q_gain", sum_of_heads(device, gradients.d_q_gains, rope->shape.heads, dim),
                     problem->d_gains, 1, dim, tolerance);
        expect_close("d_k_gain", sum_of_heads(device, gradients.d_k_gains, rope->shape.kv_heads, dim),
                     problem->d_gains + dim, 1, dim, tolerance);
    }
}

void rope_matches_reference(Device *device) {
    const HeadShape shapes[] = {{2, 2, 128}, {9, 3, 64}, {7, 1, 32}, {12, 2, 16}, {4, 2, 10}};
    Presented texts = present_texts(parts, LENGTH(parts), (Presentation){0});
    for (size_t i = 0; i < 4 * LENGTH(shapes); i++) {
        HeadShape shape = shapes[i / 4];
        bool bias = i & 1, norm = i & 2;
        if (device->kind == DEVICE_CUDA && shape.head_dim % 16)
            continue;
        describe("%d/%d heads of %d, bias %d, norm %d", shape.heads, shape.kv_heads, shape.head_dim, bias,
                 norm);
        Problem problem = random_problem(device, shape, bias, norm);
        for (int64_t row = 0; row < ROWS; row++)
            for (int64_t head = 0; head < shape.heads + 2 * shape.kv_heads; head++)
                reference_head(&problem, row, head, texts.batch.positions[row]);
        Rope rope = upload_rope(device, &problem);
        check_forward(device, &problem, &rope);
        for (int32_t summed = 1; summed <= 3 && shape.heads / shape.kv_heads % summed == 0; summed += 2) {
            texts.batch.summed_heads = summed;
            check_backward(device, &problem, &rope, &texts.batch);
        }
    }
}
