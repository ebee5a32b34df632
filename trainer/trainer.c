#include "trainer/trainer.h"

#include <math.h>

// A NaN wins, so that it shows.
static double larger_gap(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

void loss_totals_add(LossTotals *sum, LossTotals part) {
    sum->tokens += part.tokens;
    sum->loss += part.loss;
    sum->kl += part.kl;
    sum->entropy += part.entropy;
    sum->clipped += part.clipped;
    sum->gap_max = larger_gap(sum->gap_max, part.gap_max);
}

Trainer trainer_place(const Model *model, const Optimizer *optimizer, int32_t micro_tokens, int32_t length,
                      bool recompute, Arena *arena) {
    Trainer trainer = {scorer_place(model, micro_tokens, length, recompute ? KEEP_INPUTS : KEEP_ALL, arena)};
    trainer.backward = backward_place(model, &trainer.scorer.activations, &trainer.scorer.head, arena);
    trainer.exchange = exchange_place(optimizer, arena);
    trainer.goals = TAKE(arena, TokenGoal, micro_tokens);
    trainer.losses = TAKE(arena, TokenLoss, micro_tokens);
    return trainer;
}

void trainer_free(Trainer *trainer) {
    scorer_free(&trainer->scorer);
    exchange_free(&trainer->exchange);
}

// The sampler's log-probabilities are the old policy's, bit for bit, so no pass recomputes them.
static TokenGoal *list_goals(MicroBatch micro, int32_t tokens) {
    TokenGoal *goals = NEW(TokenGoal, tokens), *next = goals;
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++) {
        const float *reference =
            episode->reference_logprobs ? episode->reference_logprobs : episode->logprobs;
        for (int32_t i = 0; i < episode->completion_length; i++)
            *next++ = (TokenGoal){episode->logprobs[i], reference[i], episode->advantage, episode->weight};
    }
    return goals;
}

// Each chunk's logits go forward and backward at once, so they are never all in memory.
static void through_head(Trainer *trainer, int32_t tokens, float temperature, LossSettings settings) {
    const Scorer *scorer = &trainer->scorer;
    Device *device = scorer->model->device;
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity) {
        Logits logits = scorer_chunk(scorer, first, temperature);
        const TokenScore *scores = scorer->scores + first;
        TokenLoss *losses = trainer->losses + first;
        device->ops->loss(device, losses, scores, trainer->goals + first, logits.rows, settings);
        device->ops->logits_backward(device, trainer->backward.d_logits, &logits, scorer->targets + first,
                                     scores, losses);
        backward_head(scorer->model, &trainer->backward, &scorer->head, scorer->rows + first, logits.rows);
    }
}

static LossTotals sum_losses(const Trainer *trainer, const TokenGoal *goals, int32_t tokens) {
    Device *device = trainer->scorer.model->device;
    TokenScore *scores = scorer_download(&trainer->scorer);
    TokenLoss *losses = NEW(TokenLoss, tokens);
    device->ops->download(device, losses, trainer->losses, (size_t)tokens * sizeof *losses);
    LossTotals totals = {0};
    for (int32_t i = 0; i < tokens; i++) {
        double gap = fabs((double)scores[i].logprob - goals[i].old_logprob);
        loss_totals_add(&totals, (LossTotals){1, losses[i].loss, losses[i].kl, scores[i].entropy,
                                              losses[i].clipped, gap});
    }
    free(losses);
    free(scores);
    return totals;
}

LossTotals trainer_round(Trainer *trainer, MicroBatch micro, int32_t active, float temperature,
                         LossSettings settings) {
    Scorer *scorer = &trainer->scorer;
    const Model *model = scorer->model;
    const Exchange *exchange = &trainer->exchange;
    int32_t blocks = model->weights->table->blocks;
    REQUIRE((micro.count > 0) == (exchange->optimizer->group->member < active));
    if (micro.count == 0) {
        for (int32_t block = blocks - 1; block >= 0; block--)
            exchange_block(exchange, block, active);
        return (LossTotals){0};
    }

    int32_t tokens = scorer_forward(scorer, micro);
    TokenGoal *goals = list_goals(micro, tokens);
    backward_begin(model, &trainer->backward, scorer->packed.batch.tokens.items, scorer->batch.rows);
    model->device->ops->upload(model->device, trainer->goals, goals, (size_t)tokens * sizeof *goals);
    through_head(trainer, tokens, temperature, settings);
    for (int32_t block = blocks - 1; block >= 0; block--) {
        backward_block(model, &trainer->backward, &scorer->activations, &scorer->batch, block,
                       &exchange->outgoing);
        exchange_block(exchange, block, active);
    }
    LossTotals totals = sum_losses(trainer, goals, tokens);
    free(goals);
    return totals;
}
