#include "trainer/scorer.h"

#include "model/forward.h"

_Atomic int64_t scorer_passes;

Scorer scorer_allocate(const Model *model, int32_t micro_tokens, int32_t length, Retention retention,
                       Arena *arena) {
    Slices slices = {micro_tokens, packed_most_rows(micro_tokens, length),
                     model->team ? model->team->size : 1};
    Scorer scorer = {.model = model, .slices = CLONE(Slices, &slices, 1)};
    if (slices.slots > micro_tokens)
        retention.slices = scorer.slices;
    scorer.activations =
        activations_allocate(model, packed_limits(micro_tokens, length), retention, slices.slots, arena);
    scorer.head = head_allocate(model, SMALLER(head_chunk_rows(model), micro_tokens), HEAD_SCORES, arena);
    scorer.rows = TAKE(arena, int32_t, micro_tokens);
    scorer.targets = TAKE(arena, int32_t, micro_tokens);
    scorer.scores = TAKE(arena, TokenScore, micro_tokens);
    return scorer;
}

void scorer_free(Scorer *scorer) {
    activations_free(&scorer->activations);
    packed_free(&scorer->packed);
    free(scorer->slices);
    scorer->slices = NULL;
}

void scorer_begin(Scorer *scorer, MicroBatch micro, Group *team, int32_t least_waves) {
    Slices *slices = scorer->slices;
    scorer->micro = micro;
    slices->rows = (int32_t)packed_rows(micro.episodes, micro.count);
    REQUIRE(slices->rows <= slices->slots);
    slices->team = slices_are_several(slices) ? team : NULL;
    slices->waves =
        LARGER(wave_count(slices->rows, slices->micro_tokens, slices_members(slices)), least_waves);
    slices->is_repeat = false;
}

static void forward_wave(Scorer *scorer, int32_t wave) {
    Slices *slices = scorer->slices;
    slices->wave = wave;
    if (scorer_is_idle(scorer)) {
        fetched_skip_forward(scorer->model->fetched);
        return;
    }
    Device *device = scorer->model->device;
    PackedBatch *packed = &scorer->packed;
    packed_fill(packed, scorer->micro, slice_rows(slices, slice_of_member(slices, slices_member(slices))));
    scorer->batch = model_stage(scorer->model, &scorer->activations, &packed->batch);
    device->ops->upload(device, scorer->rows, packed->rows.items, packed->rows.count * sizeof(int32_t));
    device->ops->upload(device, scorer->targets, packed->targets.items, packed->rows.count * sizeof(int32_t));
    model_forward(scorer->model, &scorer->activations, &scorer->batch);
    scorer_passes++;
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

void scorer_download_logprobs(const Scorer *scorer, float *logprobs, int32_t first, int32_t count) {
    TokenScore *scores = scorer_download(scorer, first, count);
    for (int32_t i = 0; i < count; i++)
        logprobs[i] = scores[i].logprob;
    free(scores);
}

static void read_logprobs(const Scorer *scorer, float *logprobs, float temperature) {
    int32_t tokens = scorer_tokens(scorer);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity)
        score_chunk(scorer, first, SMALLER(tokens - first, scorer->head.capacity), temperature, false);
    scorer_download_logprobs(scorer, logprobs, 0, tokens);
}

static void read_values(const Scorer *scorer, float *values) {
    int32_t tokens = scorer_tokens(scorer);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity)
        head_values(scorer->model, &scorer->head,
                    scorer_rows(scorer, first, SMALLER(tokens - first, scorer->head.capacity)),
                    values + first);
}

// Each number is zero on all members but one.
static void share_numbers(Group *team, float *numbers, int64_t count) {
    float *all = NEW(float, team->size *count);
    team->ops->share(team, all, numbers, (size_t)count * sizeof *numbers);
    for (int64_t at = 0; at < team->size * count; at++)
        if (all[at] != 0)
            numbers[at % count] = all[at];
    free(all);
}

void scorer_forward(Scorer *scorer, float temperature, float *numbers) {
    Slices *slices = scorer->slices;
    for (int32_t wave = 0; wave < slices->waves; wave++) {
        forward_wave(scorer, wave);
        if (!numbers || scorer_is_idle(scorer))
            continue;
        if (scorer->model->config->value_head)
            read_values(scorer, numbers + scorer->packed.earlier_tokens);
        else
            read_logprobs(scorer, numbers + scorer->packed.earlier_tokens, temperature);
    }
    slices->is_repeat = true;
    if (numbers && slices->team)
        share_numbers(slices->team, numbers, sampled_tokens(scorer->micro));
}

void scorer_repeat(Scorer *scorer, int32_t wave) {
    REQUIRE(scorer->slices->is_repeat);
    forward_wave(scorer, wave);
}

float *scorer_score(Scorer *scorer, MicroBatch micro, int32_t least_waves, float temperature) {
    float *sampled = NEW(float, sampled_tokens(micro)), *next = sampled;
    scorer_begin(scorer, micro, NULL, least_waves);
    scorer_forward(scorer, temperature, sampled);
    float *all = NEW(float, completion_tokens(micro)), *out = all;
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++)
        for (int32_t i = 0; i < episode->completion_length; i++)
            *out++ = episode_is_given(episode, i) ? 0 : *next++;
    free(sampled);
    return all;
}
