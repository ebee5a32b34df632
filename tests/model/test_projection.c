// Adapters in bf16, on a stand-in for a GPU that enforces its rules for matrix products. The CPU's operands
// are fp32, so nothing else short of a GPU tells a rounded buffer from a wide one.
#include "base/convert.h"
#include "model/activations.h"
#include "model/files/source.h"
#include "model/forward.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

enum { ROWS = 5, WIDEST = 96, VALUES = ROWS * WIDEST, MEMORY = 1 << 20 };

static float element(const void *matrix, int64_t index) {
    float value;
    dtype_widen(&value, (const uint16_t *)matrix + index, DTYPE_BF16, 1);
    return value;
}

static float as_bf16(float value) {
    uint16_t bits;
    dtype_narrow(&bits, DTYPE_BF16, &value, 1);
    return element(&bits, 0);
}

static float span_sum(const Matmul *p, int64_t m, int64_t n, Span span) {
    float sum = 0;
    REQUIRE(span.count == 0 || span.first % 8 == 0);
    for (int64_t k = span.first; k < span.first + span.count; k++)
        sum += element(p->a, p->form == MATMUL_WEIGHT_GRADIENT ? k * p->a_stride + m : m * p->a_stride + k) *
               element(p->b, p->form == MATMUL_FORWARD ? n * p->b_stride + k : k * p->b_stride + n);
    return sum;
}

static void strict_matmul(Device *device, const Matmul *p) {
    (void)device;
    REQUIRE(p->k > 0 && (p->wide || !p->addend) && (!p->leaves || (!p->wide && p->parts == 1)));
    REQUIRE((p->a_stride | p->b_stride | p->out_stride) % 8 == 0);
    REQUIRE(((uintptr_t)p->a | (uintptr_t)p->b | (uintptr_t)p->out | (uintptr_t)p->addend) % 16 == 0);
    for (int64_t m = 0; m < p->m; m++) {
        for (int64_t n = 0; n < p->n; n++) {
            int64_t at = m * p->out_stride + n;
            float sum =
                (p->addend ? p->addend[at] : 0) + (p->leaves ? 0 : span_sum(p, m, n, (Span){0, p->k}));
            for (int32_t i = 0; p->leaves && i < p->leaves->count * LEAF_SPANS; i++)
                sum += as_bf16(span_sum(p, m, n, p->leaves->spans[i / LEAF_SPANS][i % LEAF_SPANS]));
            Dtype dtype = p->wide ? DTYPE_F32 : DTYPE_BF16;
            dtype_narrow((char *)p->out + (size_t)at * dtype_size(dtype), dtype, &sum, 1);
        }
    }
}

static void copy_only_part(Device *device, void *out, const TreeSum *sum, int64_t size) {
    REQUIRE(sum->count == 1 && !sum->addend && size % 8 == 0);
    memcpy(out, sum->parts[0], (size_t)size * dtype_size(device->operand));
}

static void narrow_to_bf16(Device *device, void *operand, const float *wide, int64_t count) {
    (void)device;
    dtype_narrow(operand, DTYPE_BF16, wide, (size_t)count);
}

// Values that bf16 holds exactly.
static void *fill_operands(const Device *device, void *operands, int64_t count, int64_t key) {
    for (int64_t i = 0; i < count; i++) {
        float value = (float)((i * i + 7 * i + key * (i % 5 + 1)) % 17 - 8) / 16;
        dtype_narrow((char *)operands + (size_t)i * dtype_size(device->operand), device->operand, &value, 1);
    }
    return operands;
}

static Shards filled_shards(Device *device, const ParamTable *table, Arena *arena) {
    Shards shards = shards_create(device, table, ONE_DEVICE, 0, device->operand);
    shards_allocate(&shards, arena);
    for (int32_t i = 0; i < table->count; i++)
        fill_operands(device, shards.data[i], box_size(shards_box(&shards, i)), i);
    return shards;
}

typedef VECTOR(float) Results;

static void keep(Results *results, const void *values, Dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        PUSH(results, dtype == DTYPE_F32 ? ((const float *)values)[i] : element(values, i));
}

static void keep_sum(Results *results, TreeSum sum, Dtype operand, int64_t count) {
    keep(results, sum.parts[0], operand, count);
    for (int64_t i = 0; sum.addend && i < count; i++)
        results->items[(int64_t)results->count - count + i] += sum.addend[i];
}

static void run_both_ways(Results *results, const Projection *projection, const Shards *gradient,
                          Arena arena) {
    bool joins = projection_is_row_parallel(projection);
    const Model *model = projection->model;
    Dtype operand = model->device->operand;
    const void *x = fill_operands(model->device, take_operands(&arena, model, VALUES), VALUES, 1);
    const void *d_y = fill_operands(model->device, take_operands(&arena, model, VALUES), VALUES, 2);
    float *y = TAKE(&arena, float, VALUES), *d_x = TAKE(&arena, float, VALUES);
    ProjectionGradients gradients = {gradient,
                                     take_operands(&arena, model, (int64_t)ROWS * projection->a.outputs)};
    int64_t outputs = (int64_t)ROWS * projection->weight.outputs,
            inputs = (int64_t)ROWS * projection->weight.inputs;
    if (joins) {
        keep_sum(results, row_parallel_forward(projection, y, NULL, x, ROWS), operand, outputs);
        row_parallel_backward(projection, gradients, d_x, (Epilogue){0}, d_y, x, ROWS);
        keep(results, d_x, operand, inputs);
    } else {
        column_parallel_forward(projection, y, (Epilogue){0}, x, ROWS);
        keep(results, y, operand, outputs);
        keep_sum(results, column_parallel_backward(projection, gradients, d_y, x, ROWS), operand, inputs);
    }
}

static Results run_layer(Device *device, const ModelSource *source, int32_t leaves) {
    Arena arena = {device->ops->allocate(device, MEMORY), .capacity = MEMORY};
    device->ops->fill(device, arena.base, 0xff, MEMORY);
    Shards weights = filled_shards(device, &source->table, &arena);
    Shards adapters = filled_shards(device, &source->adapters, &arena);
    Shards gradient = filled_shards(device, &source->adapters, &arena);
    Model model = {device, &source->config, &weights, .leaves = leaves, .adapters = &adapters};
    Activations activations =
        activations_allocate(&model, (BatchLimits){ROWS, 1, 1, ROWS}, KEEP_ALL_BUT(0), ROWS, &arena);
    Results results = {0};
    for (const Sublayer *each = activations.sublayers; each < activations.sublayers + activations.count;
         each++) {
        for (int32_t i = 0; i < each->type->projection_count; i++) {
            Projection projection = sublayer_projection(each, i);
            run_both_ways(&results, &projection, &gradient, arena);
        }
    }
    for (int32_t i = 0; i < source->adapters.count; i++)
        keep(&results, gradient.data[i], device->operand, box_size(shards_box(&gradient, i)));
    activations_free(&activations);
    shards_free(&gradient);
    shards_free(&adapters);
    shards_free(&weights);
    device->ops->release(device, arena.base);
    return results;
}

static const struct {
    Lora lora;
    int32_t leaves;
} CASES[] = {{{1, 32, 0x7f}, 1}, {{12, 5, 0x7f}, 4}, {{3, 3, 0x65}, 2}, {{100, 1, 0x0a}, 2}};

START_TEST(bf16_changes_only_rounding_and_every_product_suits_a_gpu) {
    json_t *config =
        json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:i}", "model_type", "llama", "vocab_size", 9,
                  "hidden_size", 24, "intermediate_size", 40, "num_hidden_layers", 1, "num_attention_heads",
                  4, "num_key_value_heads", 1, "head_dim", 16);
    ModelSource source;
    Error error;
    ck_assert_msg(model_source_from_config(&source, config, &error), "%s", error.message);
    model_source_add_adapters(&source, CASES[_i].lora);
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1, .exact = true}, &error);
    Results wide = run_layer(device, &source, CASES[_i].leaves);

    const DeviceOps *cpu = device->ops;
    DeviceOps strict = *cpu;
    strict.matmul = strict_matmul;
    strict.add_tree = copy_only_part;
    strict.narrow = narrow_to_bf16;
    device->ops = &strict;
    device->operand = DTYPE_BF16;
    Results rounded = run_layer(device, &source, CASES[_i].leaves);

    ck_assert_uint_eq(rounded.count, wide.count);
    double squares = 0, errors = 0;
    for (size_t i = 0; i < wide.count; i++) {
        squares += pow(wide.items[i], 2);
        errors += pow(rounded.items[i] - wide.items[i], 2);
    }
    ck_assert_double_gt(errors, 0);
    ck_assert_double_lt(sqrt(errors / squares), 0x1p-8);
    free(rounded.items);
    free(wide.items);
    cpu->close(device);
    model_source_close(&source);
    json_decref(config);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("projection");
    tcase_add_loop_test(tests, bf16_changes_only_rounding_and_every_product_suits_a_gpu, 0, LENGTH(CASES));
    return suite_run("projection", tests);
}
