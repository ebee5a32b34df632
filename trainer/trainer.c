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
static void skip_backward(Trainer *trainer) {
    const Model *model = trainer->scorer.model;
    for (int32_t block = model->weights->table->blocks - 1; block >= 0; block--) {
        fetched_begin_backward(model->fetched, block);
        fetched_end_backward(model->fetched);
        gradient_skip_block(&trainer->gradient, block);
    }
}

// The slice in hand has just gone forward.
static LossTotals add_slice(Trainer *trainer, bool is_last, const Objective *objective) {
    Scorer *scorer = &trainer->scorer;
    const Model *model = scorer->model;
    Gradient *gradient = &trainer->gradient;
    int32_t blocks = model->weights->table->blocks;
    LossTotals totals = {0};
    if (scorer_is_idle(scorer)) {
        skip_backward(trainer);
        return totals;
    }

    backward_begin(model, &trainer->backward, scorer->packed.batch.tokens.items, scorer->batch.rows);
    if (model->config->value_head)
        totals = value_loss_backward(scorer, &trainer->backward, objective->value_clip);
    else
        policy_loss_backward(&trainer->policy, scorer, &trainer->backward, objective);
    for (int32_t block = blocks - 1; block >= 0; block--) {
        fetched_begin_backward(model->fetched, block);
        backward_block(model, &trainer->backward, &scorer->activations, &scorer->batch, block,
                       &gradient->part);
        fetched_end_backward(model->fetched);
        gradient_add_block(gradient, block, is_last);
    }
    if (!model->config->value_head)
        totals = policy_loss_totals(&trainer->policy, scorer, objective);
    return totals;
}

static void forward_all(Trainer *trainer, const Objective *objective) {
    Scorer *scorer = &trainer->scorer;
    bool is_policy = !scorer->model->config->value_head;
    bool scores_first = is_policy && slices_are_several(scorer->slices) &&
                        policy_loss_needs_logprobs(scorer->micro, objective);
    float *logprobs = scores_first ? NEW(float, sampled_tokens(scorer->micro)) : NULL;
    scorer_forward(scorer, objective->temperature, logprobs);
    if (is_policy)
        policy_loss_begin(&trainer->policy, scorer->micro, logprobs, objective);
    free(logprobs);
}

// In the order of the slices, whoever had them. `own` has this member's for each wave.
static LossTotals add_totals(const Slices *slices, const LossTotals *own) {
    int32_t members = slices_members(slices), waves = slices->waves;
    LossTotals totals = {0}, *all = slices->team ? NEW(LossTotals, members * waves) : NULL;
    if (all)
        slices->team->ops->share(slices->team, all, own, (size_t)waves * sizeof *own);
    for (int32_t wave = 0; wave < waves; wave++)
        for (int32_t member = 0; member < members; member++)
            loss_totals_add(&totals, all ? all[member * waves + wave] : own[wave]);
    free(all);
    return totals;
}

// Later slices give gradients to the keys of earlier ones, so backward goes from the last slice to the first.
LossTotals trainer_add(Trainer *trainer, MicroBatch micro, int32_t least_waves, bool is_last,
                       const Objective *objective) {
    Scorer *scorer = &trainer->scorer;
    const Slices *slices = scorer->slices;
    scorer_begin(scorer, micro, scorer->model->team, least_waves);
    forward_all(trainer, objective);
    LossTotals *own = NEW(LossTotals, slices->waves);
    for (int32_t wave = slices->waves - 1; wave >= 0; wave--) {
        if (wave < slices->waves - 1)
            scorer_repeat(scorer, wave);
        // A team may use the replicas' group, and not all its members need be at their last pass.
        own[wave] = add_slice(trainer, is_last && wave == 0 && !slices->team, objective);
    }
    LossTotals totals = add_totals(slices, own);
    totals.stale_weight = policy_loss_end(&trainer->policy);
    free(own);
    return totals;
}
