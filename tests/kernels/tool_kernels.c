// Runs one operation, forward and backward, on the device that BATON_TEST_DEVICE names.
//
//     tool_kernels OPERATION [SETTING=NUMBER]...
//
// Tensors are raw files in the working folder: fp32, or int32 for indices. The outputs end in .out.
// It prints the size of an operand in bytes.
#include "base/files.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/logits.h"
#include "tests/kernels/texts.h"

#include <stdio.h>

static Device *device;
static char **settings;

static double setting(const char *name) {
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return strtod(*word + length + 1, NULL);
    fatal("the setting %s is missing", name);
}

// Elements have four bytes, whatever their type.
static void *read_host(const char *name, size_t count) {
    Buffer bytes = {0};
    Error error;
    if (!file_read(name, &bytes, &error))
        fatal("%s", error.message);
    if (bytes.size != 4 * count)
        fatal("%s has %zu bytes, not %zu", name, bytes.size, 4 * count);
    void *values = memcpy(test_host_zeroed(count, 4), bytes.data, bytes.size);
    buffer_free(&bytes);
    return values;
}

static void *read_plain(const char *name, size_t count) {
    return test_upload(device, read_host(name, count), 4 * count);
}

// NULL if there is no such file.
static void *read_operand(const char *name, size_t count) {
    return file_exists(name) ? test_upload_operand(device, read_host(name, count), count) : NULL;
}

static void write_host(const char *name, const float *values, size_t count) {
    char *path = string_format("%s.out", name);
    Error error;
    if (!file_write_atomic(path, values, count * sizeof(float), &error))
        fatal("%s", error.message);
    free(path);
}

static void write_plain(const char *name, const void *values, size_t count) {
    write_host(name, test_download_floats(device, values, count), count);
}

static void write_operand(const char *name, const void *values, size_t count) {
    write_host(name, test_download_operand(device, values, count), count);
}

static void run_linear(void) {
    int32_t m = setting("m"), n = setting("n"), k = setting("k");
    void *x = read_operand("x", m * k), *weight = read_operand("weight", n * k),
         *d_out = read_operand("d_out", m * n);
    float *out = read_plain("residual", m * n), *d_x = test_poisoned_floats(device, m * k);
    void *d_weight = test_poisoned_operand(device, n * k);
    device->ops->matmul(device, &(Matmul){MATMUL_FORWARD, m, n, k, x, weight, out, k, k, n, true, out});
    device->ops->matmul(device, &(Matmul){MATMUL_INPUT_GRADIENT, m, k, n, d_out, weight, d_x, n, k, k, true});
    device->ops->matmul(device, &(Matmul){MATMUL_WEIGHT_GRADIENT, n, k, m, d_out, x, d_weight, n, k, k});
    write_plain("out", out, m * n);
    write_plain("d_x", d_x, m * k);
    write_operand("d_weight", d_weight, n * k);
}

static void run_embed(void) {
    int32_t rows = setting("rows"), width = setting("width"), vocab = setting("vocab");
    void *out = test_poisoned_operand(device, rows * width);
    float *d_table = test_upload_floats(device, HOST(float, vocab *width), vocab * width);
    device->ops->embed(device, out, read_operand("table", vocab * width), (Span){0, vocab},
                       read_plain("tokens", rows), rows, width);
    device->ops->embed_backward(device, d_table, read_operand("d_out", rows * width),
                                upload_token_rows(device, read_host("tokens", rows), rows, vocab), width);
    write_operand("out", out, rows * width);
    write_plain("d_table", d_table, vocab * width);
}

static void run_norm(void) {
    int32_t rows = setting("rows"), width = setting("width"), count = rows * width;
    Norm norm = {rows, width, setting("epsilon"), read_plain("x", count), read_operand("gain", width)};
    void *out = test_poisoned_operand(device, count);
    float *d_x = read_plain("d_residual", count), *d_gain = test_poisoned_floats(device, width);
    NormGradients gradients = {
        {1, {read_operand("d_out", count)}}, d_x, test_poisoned_operand(device, count), d_gain, rows, 1, 1};
    device->ops->norm(device, out, &norm);
    device->ops->norm_backward(device, &gradients, &norm);
    write_operand("out", out, count);
    write_plain("d_x", d_x, count);
    write_plain("d_gain", d_gain, width);
}

static void run_swiglu(void) {
    int32_t rows = setting("rows"), width = setting("width"), count = rows * width;
    void *gate_up = read_operand("gate_up", 2 * count);
    void *out = test_poisoned_operand(device, count), *d_gate_up = test_poisoned_operand(device, 2 * count);
    device->ops->swiglu(device, out, gate_up, rows, width);
    device->ops->swiglu_backward(device, d_gate_up, read_operand("d_out", count), gate_up, rows, width);
    write_operand("out", out, count);
    write_operand("d_gate_up", d_gate_up, 2 * count);
}

static HeadShape read_shape(void) {
    return (HeadShape){setting("heads"), setting("kv_heads"), setting("head_dim")};
}

// "parts" is [part_count, 2]: the rows, and whether they answer the last prompt.
static Batch read_batch(void) {
    int32_t count = setting("part_count");
    const int32_t *pairs = read_host("parts", 2 * count);
    TextPart *parts = HOST(TextPart, count);
    for (int32_t i = 0; i < count; i++)
        parts[i] = (TextPart){pairs[2 * i], pairs[2 * i + 1]};
    Presented texts = present_texts(parts, count, (Presentation){0});
    return test_stage(device, &texts.batch, read_shape());
}

static void run_rope(void) {
    HeadShape shape = read_shape();
    Batch batch = read_batch();
    size_t rows = batch.rows, dim = shape.head_dim, width = (shape.heads + 2 * shape.kv_heads) * dim;
    size_t q_count = rows * shape.heads * dim, kv_count = rows * shape.kv_heads * 2 * dim;
    Rope rope = {shape,
                 setting("epsilon"),
                 read_operand("qkv", rows * width),
                 read_operand("bias", width),
                 read_operand("q_gain", dim),
                 read_operand("k_gain", dim),
                 read_plain("angles", batch.length_limit * dim)};
    RopeGradients gradients = {read_plain("d_q", q_count),
                               read_plain("d_kv", 2 * q_count),
                               test_poisoned_operand(device, rows * width),
                               test_poisoned_operand(device, width),
                               test_poisoned_floats(device, shape.heads * dim),
                               test_poisoned_floats(device, shape.kv_heads * dim)};
    void *q = test_poisoned_operand(device, q_count);
    KvCache kv = {test_poisoned_operand(device, kv_count), batch.rows};
    device->ops->rope(device, q, kv, &rope, &batch);
    device->ops->rope_backward(device, &gradients, &rope, &batch);
    write_operand("q", q, q_count);
    write_operand("kv", kv.data, kv_count);
    write_operand("d_qkv", gradients.d_qkv, rows * width);
    write_operand("d_bias", gradients.d_bias, width);
    device->ops->add_parts(device, gradients.d_q_gains, NULL, gradients.d_q_gains, shape.heads, dim, dim);
    device->ops->add_parts(device, gradients.d_k_gains, NULL, gradients.d_k_gains, shape.kv_heads, dim, dim);
    write_plain("d_q_gain", gradients.d_q_gains, dim);
    write_plain("d_k_gain", gradients.d_k_gains, dim);
}

static void run_attention(void) {
    HeadShape shape = read_shape();
    Batch batch = read_batch();
    size_t rows = batch.rows, queries = rows * shape.heads, count = queries * shape.head_dim;
    KvCache kv = {read_operand("kv", rows * shape.kv_heads * 2 * shape.head_dim), batch.rows};
    Attention attention = {shape, read_operand("q", count), kv, test_poisoned_operand(device, count),
                           test_poisoned_floats(device, queries)};
    AttentionGradients gradients = {read_operand("d_out", count), test_poisoned_floats(device, count),
                                    test_poisoned_floats(device, 2 * count),
                                    test_poisoned_floats(device, queries)};
    device->ops->attention(device, &attention, &batch);
    device->ops->attention_backward(device, &gradients, &attention, &batch);
    write_operand("out", attention.out, count);
    write_plain("d_q", gradients.d_q, count);
    write_plain("d_kv", gradients.d_kv, 2 * count);
}

static void run_loss(void) {
    int32_t rows = setting("rows"), vocab = setting("vocab");
    Logits logits =
        upload_logits(device, read_host("logits", rows * vocab), rows, vocab, 1 / setting("temperature"));
    LossSettings limits = {SURROGATE_CLIPPED_RATIO,
                           setting("clip_low"),
                           setting("clip_high"),
                           setting("dual_clip"),
                           true,
                           setting("kl"),
                           KL_K3};
    const int32_t *tokens = read_plain("tokens", rows);
    TokenScore *scores = test_poisoned(device, rows * sizeof *scores);
    TokenLoss *losses = test_poisoned(device, rows * sizeof *losses);
    void *d_logits = test_poisoned_operand(device, rows * logits.stride);
    device->ops->score(device, scores, &logits, tokens);
    device->ops->loss(device, losses, scores, read_plain("goals", rows * sizeof(LossInputs) / 4), rows,
                      limits);
    device->ops->logits_backward(device, d_logits, &logits, tokens, scores, losses);
    write_plain("scores", scores, rows * sizeof *scores / 4);
    write_plain("losses", losses, rows * sizeof *losses / 4);
    write_operand("d_logits", d_logits, rows * logits.stride);
}

static void run_adamw(void) {
    int32_t count = setting("count"), steps = setting("steps");
    double rate = setting("rate"), beta1 = setting("beta1"), beta2 = setting("beta2");
    float *zeros = HOST(float, count), *gradients = read_plain("gradients", steps * count);
    AdamState state = {{1, count, 0, count},
                       read_plain("master", count),
                       test_upload_floats(device, zeros, count),
                       test_upload_floats(device, zeros, count),
                       NULL,
                       test_poisoned_operand(device, count)};
    for (int32_t step = 1; step <= steps; step++) {
        state.gradient = (const int32_t *)gradients + (step - 1) * count;
        device->ops->adamw(device, &state,
                           (AdamStep){setting("gradient_scale"), 1 - beta1, 1 - beta2,
                                      rate / (1 - pow(beta1, step)), 1 / sqrt(1 - pow(beta2, step)),
                                      setting("epsilon"), rate * setting("decay")});
    }
    write_plain("master", state.master, count);
    write_plain("first_moment", state.first_moment, count);
    write_plain("second_moment", state.second_moment, count);
    write_operand("weights", state.weights, count);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } operations[] = {{"linear", run_linear}, {"embed", run_embed}, {"norm", run_norm},
                      {"swiglu", run_swiglu}, {"rope", run_rope},   {"attention", run_attention},
                      {"loss", run_loss},     {"adamw", run_adamw}};
    for (size_t i = 0; argc > 1 && i < LENGTH(operations); i++) {
        if (strcmp(argv[1], operations[i].name) != 0)
            continue;
        if (!test_device_available())
            return EXIT_SKIPPED;
        device = test_device_open();
        settings = argv + 2;
        operations[i].run();
        printf("%zu\n", dtype_size(device->operand));
        test_device_close(device);
        return EXIT_DONE;
    }
    fprintf(stderr, "usage: tool_kernels OPERATION [SETTING=NUMBER]...\n");
    return EXIT_BAD_INPUT;
}
