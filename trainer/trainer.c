#include "trainer/trainer.h"

#include "trainer/value_loss.h"

Trainer trainer_allocate(const Model *model, const Optimizer *optimizer, int32_t micro_tokens, int32_t length,
                         int32_t recomputed, Arena *arena) {
    Trainer trainer = {scorer_allocate(model, micro_tokens, length, KEEP_ALL_BUT(recomputed), arena)};
    trainer.backward = backward_allocate(model, &trainer.scorer.activations, &trainer.scorer.head, arena);
    trainer.reduce_scatter = reduce_scatter_allocate(optimizer, arena);
    trainer.policy = policy_loss_allocate(micro_tokens, arena);
    return trainer;
}

void trainer_free(Trainer *trainer) {
    scorer_free(&trainer->scorer);
    reduce_scatter_free(&trainer->reduce_scatter);
}

LossTotals trainer_round(Trainer *trainer, MicroBatch micro, int32_t active, const Objective *objective) {
    Scorer *scorer = &trainer->scorer;
    const Model *model = scorer->model;
    const ReduceScatter *reduce_scatter = &trainer->reduce_scatter;
    int32_t blocks = model->weights->table->blocks;
    LossTotals totals = {0};
    REQUIRE((micro.count > 0) == (reduce_scatter->optimizer->group->member < active));
    if (micro.count == 0) {
        for (int32_t block = blocks - 1; block >= 0; block--)
            reduce_scatter_block(reduce_scatter, block, active);
        return totals;
    }

    scorer_stage(scorer, micro);
    model_forward(model, &scorer->activations, &scorer->batch);
    backward_begin(model, &trainer->backward, scorer->packed.batch.tokens.items, scorer->batch.rows);
    if (model->config->value_head)
        totals = value_loss_backward(scorer, &trainer->backward, micro, objective->value_clip);
    else
        policy_loss_backward(&trainer->policy, scorer, &trainer->backward, micro, objective);
    for (int32_t block = blocks - 1; block >= 0; block--) {
        backward_block(model, &trainer->backward, &scorer->activations, &scorer->batch, block,
                       &reduce_scatter->outgoing);
        reduce_scatter_block(reduce_scatter, block, active);
    }
    if (!model->config->value_head)
        totals = policy_loss_totals(&trainer->policy, scorer, micro, objective);
    return totals;
}
