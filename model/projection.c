#include "model/projection.h"

#include "model/lora.h"

static void add_adapter(Projection *projection, int32_t target, int32_t output) {
    const Model *model = projection->model;
    const Shards *adapters = model->adapters;
    const Param *param = &model->weights->table->params[target];
    int32_t a = lora_find(adapters->table, param->block, param->kind, FACTOR_A);
    if (a < 0)
        return;
    int32_t b = lora_find(adapters->table, param->block, param->kind, FACTOR_B);
    Box box = shards_box(adapters, b);
    if (projection->adapters == 0) {
        projection->first_a = a;
        projection->a = projection->weight;
        projection->a.weight = adapters->data[a];
        projection->a.outputs = 0;
    }
    projection->a.y_stride = projection->a.outputs += (int32_t)box.cols;
    Linear linear = {adapters->data[b],
                     (int32_t)box.rows,
                     (int32_t)box.cols,
                     .y_stride = projection->weight.y_stride,
                     .weight_stride = box.cols,
                     .param = target,
                     .fused = 1};
    projection->b[projection->adapters++] = (LoraB){linear, b, output};
}

Projection projection_of(const Model *model, int32_t block, int32_t kind) {
    Projection projection = {model, model_linear(model, block, kind)};
    for (int32_t i = 0, output = 0; model->adapters && i < projection.weight.fused; i++) {
        add_adapter(&projection, projection.weight.param + i, output);
        output += (int32_t)shards_box(model->weights, projection.weight.param + i).rows;
    }
    for (int32_t i = 0; i < projection.adapters; i++)
        projection.b[i].b.x_stride = projection.a.y_stride;
    return projection;
}

bool projection_is_row_parallel(const Projection *projection) {
    return projection->model->weights->table->params[projection->weight.param].cut.cols == AXIS_TP;
}

int64_t projection_wide_columns(const Projection *projection) {
    Linear weight = projection->weight;
    int64_t outputs = projection_is_row_parallel(projection) ? 0 : weight.outputs;
    return projection->adapters > 0 ? LARGER(outputs, weight.inputs) : 0;
}

static Reduction reduction_for(const Projection *projection, int32_t rows, int32_t width) {
    return reduction_of(projection->model, projection->scratch.sums, rows, width);
}

// Adapter i's columns of `low_rank`, or of its gradient.
static void *columns_of(const Projection *projection, void *low_rank, int32_t i) {
    size_t width = (size_t)projection->b[0].b.inputs * dtype_size(projection->model->device->operand);
    return (char *)low_rank + (size_t)i * width;
}

static void add_lora_b(const Projection *projection, float *y, int32_t rows) {
    for (int32_t i = 0; i < projection->adapters; i++) {
        float *part = y + projection->b[i].output;
        linear_forward(projection->model->device, projection->b[i].b, as_wide(part, part),
                       columns_of(projection, projection->low_rank, i), rows);
    }
}

void column_parallel_forward(const Projection *projection, void *y, Epilogue epilogue, const void *x,
                             int32_t rows) {
    Device *device = projection->model->device;
    if (projection->adapters == 0) {
        linear_forward(device, projection->weight, with_epilogue(as_operand(y), epilogue), x, rows);
        return;
    }
    linear_forward(device, projection->a, as_operand(projection->low_rank), x, rows);
    linear_forward(device, projection->weight, as_wide(projection->scratch.wide, NULL), x, rows);
    add_lora_b(projection, projection->scratch.wide, rows);
    device->ops->narrow(device, y, projection->scratch.wide, (int64_t)rows * projection->weight.outputs);
    epilogue_run(device, &epilogue, y, rows, projection->weight.outputs);
}

TreeSum row_parallel_forward(const Projection *projection, float *y, const float *addend, const void *x,
                             int32_t rows) {
    Device *device = projection->model->device;
    if (projection->adapters > 0) {
        Reduction low_rank = reduction_for(projection, rows, projection->a.outputs);
        reduction_start_forward(&low_rank, projection->a, x);
        reduction_finish_everywhere(&low_rank, projection->low_rank);
    }
    if (!y)
        return (TreeSum){0};
    Reduction sum = reduction_for(projection, rows, projection->weight.outputs);
    reduction_start_forward(&sum, projection->weight, x);
    if (projection->adapters > 0) {
        Span own = own_rows(projection->model, rows);
        linear_forward(device, projection->b[0].b, as_wide(y, addend),
                       operand_at(device, projection->low_rank, own.first * projection->a.y_stride),
                       own.count);
        addend = y;
    }
    TreeSum tree = reduction_finish(&sum);
    tree.addend = addend;
    return tree;
}

// The adapters' need d_low_rank. A factor that several shards hold gets the same gradient on each.
static void write_gradients(const Projection *projection, ProjectionGradients gradients, const void *d_y,
                            const void *x, int32_t rows) {
    Device *device = projection->model->device;
    void **to = gradients.trained->data;
    if (!projection->model->adapters)
        linear_weight_gradient(device, projection->weight, as_operand(to[projection->weight.param]), d_y, x,
                               rows);
    if (projection->adapters > 0)
        linear_weight_gradient(device, projection->a, as_operand(to[projection->first_a]),
                               gradients.d_low_rank, x, rows);
    for (int32_t i = 0; i < projection->adapters; i++) {
        const LoraB *each = &projection->b[i];
        linear_weight_gradient(device, each->b, as_operand(to[each->factor]),
                               operand_at(device, d_y, each->output),
                               columns_of(projection, projection->low_rank, i), rows);
    }
}

static void sum_low_rank_gradient(const Projection *projection, void *d_low_rank, const void *d_y,
                                  int32_t rows) {
    Reduction sum = reduction_for(projection, rows, projection->a.outputs);
    for (int32_t i = 0; i < projection->adapters; i++)
        subtree_input_gradient(sum.model, projection->b[i].b, columns_of(projection, sum.scratch.partial, i),
                               sum.parts, operand_at(sum.model->device, d_y, projection->b[i].output), rows);
    reduction_start(&sum);
    reduction_finish_everywhere(&sum, d_low_rank);
}

// The input's gradient travels while the weight's is computed.
TreeSum column_parallel_backward(const Projection *projection, ProjectionGradients gradients, const void *d_y,
                                 const void *x, int32_t rows) {
    Device *device = projection->model->device;
    if (projection->adapters > 0)
        sum_low_rank_gradient(projection, gradients.d_low_rank, d_y, rows);
    Reduction sum = reduction_for(projection, rows, projection->weight.inputs);
    subtree_input_gradient(sum.model, projection->weight, sum.scratch.partial, sum.parts, d_y, rows);
    reduction_start(&sum);
    write_gradients(projection, gradients, d_y, x, rows);
    TreeSum tree = reduction_finish(&sum);
    if (projection->adapters > 0) {
        Span own = own_rows(sum.model, rows);
        linear_input_gradient(device, projection->a, as_wide(projection->scratch.wide, NULL),
                              operand_at(device, gradients.d_low_rank, own.first * projection->a.y_stride),
                              own.count);
        tree.addend = projection->scratch.wide;
    }
    return tree;
}

void row_parallel_backward(const Projection *projection, ProjectionGradients gradients, void *d_x,
                           Epilogue epilogue, const void *d_y, const void *x, int32_t rows) {
    Device *device = projection->model->device;
    if (projection->adapters == 0) {
        write_gradients(projection, gradients, d_y, x, rows);
        linear_input_gradient(device, projection->weight, with_epilogue(as_operand(d_x), epilogue), d_y,
                              rows);
        return;
    }
    float *wide = projection->scratch.wide;
    linear_input_gradient(device, projection->b[0].b, as_operand(gradients.d_low_rank), d_y, rows);
    write_gradients(projection, gradients, d_y, x, rows);
    linear_input_gradient(device, projection->weight, as_wide(wide, NULL), d_y, rows);
    linear_input_gradient(device, projection->a, as_wide(wide, wide), gradients.d_low_rank, rows);
    device->ops->narrow(device, d_x, wide, (int64_t)rows * projection->weight.inputs);
    epilogue_run(device, &epilogue, d_x, rows, projection->weight.inputs);
}
