#include "model/invariance.h"

#include "kernels/invariance.h"
#include "model/architecture.h"
#include "model/head.h"

// A linear layer, as the trials need it.
typedef struct {
    int32_t outputs, inputs;
    int32_t output_parts, input_parts; // at the highest TP
    int32_t leaf;                      // the length of a leaf's sum along the cut axis
    bool wide, adds;                   // of the forward GEMM
    bool is_cut;                       // by tensor parallelism
    ProjectionSpec spec;
} Shape;

static Shape shape_of(const Model *model, Linear linear, bool is_row_parallel) {
    Shape shape = {linear.outputs, linear.inputs, .is_cut = true};
    Leaves leaves = linear_leaves(model, linear);
    for (int32_t i = 0; i < LEAF_SPANS; i++)
        shape.leaf += leaves.spans[0][i].count;
    *(is_row_parallel ? &shape.input_parts : &shape.output_parts) = leaves.count;
    return shape;
}

static bool shape_is_invariant(Device *device, Shape s, int32_t rows, int32_t trained_rows) {
    bool is_row_parallel = s.input_parts > 0;
    GemmTrial forward = {MATMUL_FORWARD,
                         rows,
                         s.outputs,
                         is_row_parallel ? s.leaf : s.inputs,
                         s.wide,
                         s.adds,
                         s.spec.forward,
                         .n_parts = s.output_parts,
                         .is_leaf = is_row_parallel};
    GemmTrial input_gradient = {MATMUL_INPUT_GRADIENT,
                                trained_rows,
                                s.inputs,
                                is_row_parallel ? s.outputs : s.leaf,
                                .wide = !s.is_cut,
                                .epilogue = s.spec.backward,
                                .n_parts = s.input_parts,
                                .is_leaf = s.is_cut && !is_row_parallel};
    GemmTrial weight_gradient = {
        MATMUL_WEIGHT_GRADIENT,  s.outputs, s.inputs, trained_rows, .m_parts = s.output_parts,
        .n_parts = s.input_parts};
    return gemm_is_invariant(device, forward) && gemm_is_invariant(device, input_gradient) &&
           gemm_is_invariant(device, weight_gradient);
}

static bool projection_is_invariant(const Projection *projection, ProjectionSpec spec, int32_t rows,
                                    int32_t trained_rows) {
    const Model *model = projection->model;
    bool is_row_parallel = projection_is_row_parallel(projection);
    Shape weight = shape_of(model, projection->weight, is_row_parallel);
    if (projection->adapters == 0)
        weight.spec = spec;
    weight.wide = projection->adapters > 0 && !is_row_parallel;
    bool same = shape_is_invariant(model->device, weight, rows, trained_rows);
    if (projection->adapters == 0)
        return same;
    Linear a = projection->a;
    Shape first =
        is_row_parallel ? shape_of(model, a, true) : (Shape){a.outputs, a.inputs, .leaf = a.outputs};
    same = same && shape_is_invariant(model->device, first, rows, trained_rows);
    for (const LoraB *each = projection->b; same && each < projection->b + projection->adapters; each++) {
        Linear b = each->b;
        Shape second =
            is_row_parallel ? (Shape){b.outputs, b.inputs, .leaf = b.outputs} : shape_of(model, b, false);
        second.wide = second.adds = true;
        same = shape_is_invariant(model->device, second, rows, trained_rows);
    }
    return same;
}

static bool head_is_invariant(const Model *model, int32_t rows, int32_t trained_rows) {
    Shape head = shape_of(model, model_padded_head(model), false);
    head.outputs = ROUND_UP(head.outputs, VOCAB_BLOCK);
    head.leaf = ROUND_UP(head.leaf, HEAD_ROW_MULTIPLE);
    head.wide = true;
    head.spec.forward = EPILOGUE_SOFTMAX_BLOCKS;
    int32_t chunk = head_chunk_rows(model);
    return shape_is_invariant(model->device, head, SMALLER(rows, chunk), SMALLER(trained_rows, chunk));
}

bool model_is_invariant(const Model *model, int32_t rows, int32_t trained_rows) {
    for (int32_t index = 0; index < SUBLAYERS; index++) {
        const SublayerType *type = model_sublayer(model->config, index).type;
        for (const ProjectionSpec *spec = type->projections;
             spec < type->projections + type->projection_count; spec++) {
            Projection projection = projection_of(model, 1, sublayer_first_kind(index) + spec->param);
            if (!projection_is_invariant(&projection, *spec, rows, trained_rows))
                return false;
        }
    }
    return head_is_invariant(model, rows, trained_rows);
}
