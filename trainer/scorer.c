#include "trainer/scorer.h"

#include "model/forward.h"

Scorer scorer_allocate(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                       Arena *arena) {
    Scorer scorer = {.model = model};
    scorer.activations =
        activations_allocate(model, packed_limits(micro_tokens, length), retention, micro_tokens, arena);
    scorer.head = head_allocate(model, SMALLER(head_chunk_rows(model), micro_tokens), HEAD_SCORES, arena);
    scorer.rows = TAKE(arena, int32_t, micro_tokens);
    scorer.targets = TAKE(arena, int32_t, micro_tokens);
    scorer.scores = TAKE(arena, TokenScore, micro_tokens);
    return scorer;
}

void scorer_free(Scorer *scorer) {
    activations_free(&scorer->activations);
    packed_free(&scorer->packed);
}

void scorer_stage(Scorer *scorer, MicroBatch micro) {
    Device *device = scorer->model->device;
    PackedBatch *packed = &scorer->packed;
    packed_fill(packed, micro, (Span){0, (int32_t)packed_rows(micro.episodes, micro.count)});
    scorer->batch = model_stage(scorer->model, &scorer->activations, &packed->batch);
    device->ops->upload(device, scorer->rows, packed->rows.items, packed->rows.count * sizeof(int32_t));
    device->ops->upload(device, scorer->targets, packed->targets.items, packed->rows.count * sizeof(int32_t));
}

HeadChunk scorer_rows(const Scorer *scorer, int32_t first, int32_t count) {
    return (HeadChunk){&scorer->activations, scorer->rows + first, count};
}

static Logits score_chunk(const Scorer *scorer, int32_t first, int32_t count, float temperature,
                          bool keeps_logits) {
    return head_score(scorer->model, &scorer->head, scorer_rows(scorer, first, count), temperature,
                      scorer->targets + first, scorer->scores + first, keeps_logits);
}

Logits scorer_chunk(const Scorer *scorer, int32_t first, int32_t count, float temperature) {
    return score_chunk(scorer, first, count, temperature, true);
}

TokenScore *scorer_download(const Scorer *scorer, int32_t first, int32_t count) {
    Device *device = scorer->model->device;
    TokenScore *scores = NEW(TokenScore, count);
    device->ops->download(device, scores, scorer->scores + first, (size_t)count * sizeof *scores);
    return scores;
}

static void read_logprobs(const Scorer *scorer, float *logprobs, float temperature) {
    int32_t tokens = scorer_tokens(scorer);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity)
        score_chunk(scorer, first, SMALLER(tokens - first, scorer->head.capacity), temperature, false);
    TokenScore *scores = scorer_download(scorer, 0, tokens);
    for (int32_t i = 0; i < tokens; i++)
        logprobs[i] = scores[i].logprob;
    free(scores);
}

static void read_values(const Scorer *scorer, float *values) {
    int32_t tokens = scorer_tokens(scorer);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity)
        head_values(scorer->model, &scorer->head,
                    scorer_rows(scorer, first, SMALLER(tokens - first, scorer->head.capacity)),
                    values + first);
}

float *scorer_score(Scorer *scorer, MicroBatch micro, float temperature) {
    scorer_stage(scorer, micro);
    model_forward(scorer->model, &scorer->activations, &scorer->batch);
    float *sampled = NEW(float, scorer_tokens(scorer)), *next = sampled;
    if (scorer->model->config->value_head)
        read_values(scorer, sampled);
    else
        read_logprobs(scorer, sampled, temperature);
    float *all = NEW(float, completion_tokens(micro)), *out = all;
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++)
        for (int32_t i = 0; i < episode->completion_length; i++)
            *out++ = episode_is_given(episode, i) ? 0 : *next++;
    free(sampled);
    return all;
}
