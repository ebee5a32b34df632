#include "trainer/value_loss.h"

#include "kernels/formulas.h"

typedef struct {
    float old_value, target, weight;
} ValueInputs;

static ValueInputs *list_inputs(MicroBatch micro) {
    ValueInputs *inputs = NEW(ValueInputs, sampled_tokens(micro)), *next = inputs;
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++)
        for (int32_t i = 0; i < episode->completion_length; i++)
            if (!episode_is_given(episode, i))
                *next++ = (ValueInputs){episode->values[i], episode->returns[i], episode->weight};
    return inputs;
}

// Returns the loss's slope.
static float add_loss(LossTotals *totals, float value, ValueInputs input, float clip) {
    float error = value - input.target;
    float held_error = clamped(value, input.old_value - clip, input.old_value + clip) - input.target;
    bool is_clipped = fabsf(held_error) > fabsf(error);
    double counted = is_clipped ? held_error : error;
    loss_totals_add(totals, (LossTotals){1, input.weight * counted * counted / 2, is_clipped});
    return is_clipped ? 0 : input.weight * error;
}

// A value is one number a token, which the host handles as fast as a kernel would.
LossTotals value_loss_backward(const Scorer *scorer, Backward *backward, float clip) {
    const Model *model = scorer->model;
    const Head *head = &scorer->head;
    int32_t tokens = scorer_tokens(scorer);
    ValueInputs *inputs = list_inputs(scorer->micro);
    float *values = NEW(float, head->capacity), *slopes = NEW(float, head->capacity);
    LossTotals totals = {0};
    for (int32_t first = 0; first < tokens; first += head->capacity) {
        int32_t count = SMALLER(tokens - first, head->capacity);
        head_values(model, head, scorer_rows(scorer, first, count), values);
        for (int32_t i = 0; i < count; i++)
            slopes[i] = add_loss(&totals, values[i], inputs[scorer->packed.earlier_tokens + first + i], clip);
        backward_values(model, backward, head, scorer->rows + first, count, slopes);
    }
    free(slopes);
    free(values);
    free(inputs);
    return totals;
}
