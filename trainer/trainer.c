#include "trainer/trainer.h"

#include "trainer/value_loss.h"

Trainer trainer_allocate(const Model *model, Group *replicas, bool in_rounds, int32_t micro_tokens,
                         int32_t length, int32_t recomputed, Arena *arena) {
    Trainer trainer = {scorer_allocate(model, micro_tokens, length, KEEP_ALL_BUT(recomputed), arena)};
    trainer.backward = backward_allocate(model, &trainer.scorer.activations, &trainer.scorer.head, arena);
    trainer.gradient = gradient_allocate(model_trained(model), replicas, in_rounds, arena);
    trainer.policy = policy_loss_allocate(micro_tokens, arena);
    return trainer;
}

void trainer_free(Trainer *trainer) {
    scorer_free(&trainer->scorer);
    gradient_free(&trainer->gradient);
}

// Its part in the exchanges of a round in which it has nothing to compute.
static void skip_pass(Trainer *trainer) {
    const Model *model = trainer->scorer.model;
    fetched_skip_forward(model->fetched);
    for (int32_t block = model->weights->table->blocks - 1; block >= 0; block--) {
        fetched_begin_backward(model->fetched, block);
        fetched_end_backward(model->fetched);
        gradient_skip_block(&trainer->gradient, block);
    }
}

LossTotals trainer_add(Trainer *trainer, MicroBatch micro, bool is_last, const Objective *objective) {
    Scorer *scorer = &trainer->scorer;
    const Model *model = scorer->model;
    Gradient *gradient = &trainer->gradient;
    int32_t blocks = model->weights->table->blocks;
    LossTotals totals = {0};
    if (micro.count == 0) {
        skip_pass(trainer);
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
        fetched_begin_backward(model->fetched, block);
        backward_block(model, &trainer->backward, &scorer->activations, &scorer->batch, block,
                       &gradient->part);
        fetched_end_backward(model->fetched);
        gradient_add_block(gradient, block, is_last);
    }
    if (!model->config->value_head)
        totals = policy_loss_totals(&trainer->policy, scorer, micro, objective);
    return totals;
}
