#include "trainer/scorer.h"

#include "model/forward.h"

Scorer scorer_place(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                    Arena *arena) {
    Scorer scorer = {.model = model};
    scorer.activations =
        activations_place(model, packed_limits(micro_tokens, length), retention, micro_tokens, arena);
    scorer.head = head_place(model, SMALLER(head_chunk_rows(model), micro_tokens), arena);
    scorer.rows = TAKE(arena, int32_t, micro_tokens);
    scorer.targets = TAKE(arena, int32_t, micro_tokens);
    scorer.scores = TAKE(arena, TokenScore, micro_tokens);
    return scorer;
}

void scorer_free(Scorer *scorer) {
    activations_free(&scorer->activations);
    packed_free(&scorer->packed);
}

int32_t scorer_forward(Scorer *scorer, MicroBatch micro) {
    Device *device = scorer->model->device;
    PackedBatch *packed = &scorer->packed;
    packed_fill(packed, micro);
    scorer->batch = model_stage(scorer->model, &scorer->activations, &packed->batch);
    device->ops->upload(device, scorer->rows, packed->rows.items, packed->rows.count * sizeof(int32_t));
    device->ops->upload(device, scorer->targets, packed->targets.items, packed->rows.count * sizeof(int32_t));
    model_forward(scorer->model, &scorer->activations, &scorer->batch);
    return (int32_t)packed->rows.count;
}

Logits scorer_chunk(const Scorer *scorer, int32_t first, float temperature) {
    Device *device = scorer->model->device;
    int32_t count = SMALLER((int32_t)scorer->packed.rows.count - first, scorer->head.capacity);
    Logits logits = head_forward(scorer->model, &scorer->head, &scorer->activations, scorer->rows + first,
                                 count, temperature);
    device->ops->score(device, scorer->scores + first, &logits, scorer->targets + first);
    return logits;
}

TokenScore *scorer_download(const Scorer *scorer) {
    Device *device = scorer->model->device;
    size_t count = scorer->packed.rows.count;
    TokenScore *scores = NEW(TokenScore, count);
    device->ops->download(device, scores, scorer->scores, count * sizeof *scores);
    return scores;
}

void scorer_score(Scorer *scorer, MicroBatch micro, float temperature) {
    int32_t tokens = scorer_forward(scorer, micro);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity)
        scorer_chunk(scorer, first, temperature);
    TokenScore *scores = scorer_download(scorer);
    const TokenScore *next = scores;
    for (Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++) {
        free(episode->reference_logprobs);
        episode->reference_logprobs = NEW(float, episode->completion_length);
        for (int32_t i = 0; i < episode->completion_length; i++)
            episode->reference_logprobs[i] = next++->logprob;
    }
    free(scores);
}
