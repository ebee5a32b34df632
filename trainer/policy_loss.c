#include "trainer/policy_loss.h"

#include "trainer/loss_inputs.h"

#include <math.h>

PolicyLoss policy_loss_allocate(int32_t micro_tokens, Arena *arena) {
    PolicyLoss loss = {.inputs = TAKE(arena, LossInputs, micro_tokens)};
    loss.losses = TAKE(arena, TokenLoss, micro_tokens);
    return loss;
}

bool policy_loss_needs_logprobs(MicroBatch micro, const Objective *objective) {
    for (int32_t i = 0; i < micro.count; i++)
        if (loss_inputs_need_logprobs(&micro.episodes[i], objective))
            return true;
    return false;
}

// Of the episodes from `*next` on that have `count` sampled tokens. The caller frees the array.
static LossInputs *list_inputs(PolicyLoss *loss, const Episode **next, int32_t count, const float *logprobs,
                               const Objective *objective) {
    LossInputs *inputs = NEW(LossInputs, count);
    for (int32_t at = 0; at < count; at += episode_sampled_length((*next)++))
        loss->stale_weight +=
            loss_inputs_fill(inputs + at, *next, logprobs ? logprobs + at : NULL, objective);
    return inputs;
}

void policy_loss_begin(PolicyLoss *loss, MicroBatch micro, const float *logprobs,
                       const Objective *objective) {
    const Episode *first = micro.episodes;
    loss->stale_weight = 0;
    if (logprobs || !policy_loss_needs_logprobs(micro, objective))
        loss->listed = list_inputs(loss, &first, sampled_tokens(micro), logprobs, objective);
}

double policy_loss_end(PolicyLoss *loss) {
    free(loss->listed);
    loss->listed = NULL;
    return loss->stale_weight;
}

// Inputs that wait for scores go to the device for whole episodes, in order.
typedef struct {
    PolicyLoss *loss;
    const Scorer *scorer;
    const Objective *objective;
    const Episode *next; // the first episode without inputs,
    int32_t done;        // and the sampled tokens before it
} InputCursor;

// Where the episode that holds token `end - 1` ends.
static int32_t episode_boundary(const InputCursor *cursor, int32_t end) {
    int32_t boundary = cursor->done;
    for (const Episode *episode = cursor->next; boundary < end; episode++)
        boundary += episode_sampled_length(episode);
    return boundary;
}

static void upload_inputs(InputCursor *cursor, int32_t boundary) {
    Device *device = cursor->scorer->model->device;
    int32_t count = boundary - cursor->done;
    if (count == 0)
        return;
    float *logprobs = NEW(float, count);
    scorer_download_logprobs(cursor->scorer, logprobs, cursor->done, count);
    LossInputs *inputs = list_inputs(cursor->loss, &cursor->next, count, logprobs, cursor->objective);
    device->ops->upload(device, cursor->loss->inputs + cursor->done, inputs, (size_t)count * sizeof *inputs);
    cursor->done = boundary;
    free(inputs);
    free(logprobs);
}

// Where inputs depend on scores, the rest of the chunk's last episode is scored first, since the head
// holds one chunk's logits.
static Logits score_chunk_with_inputs(InputCursor *cursor, int32_t first, int32_t end) {
    const Scorer *scorer = cursor->scorer;
    float temperature = cursor->objective->temperature;
    int32_t boundary = episode_boundary(cursor, end);
    for (int32_t at = LARGER(end, cursor->done); at < boundary; at += scorer->head.capacity)
        scorer_chunk(scorer, at, SMALLER(boundary - at, scorer->head.capacity), temperature);
    Logits logits = scorer_chunk(scorer, first, end - first, temperature);
    upload_inputs(cursor, boundary);
    return logits;
}

// Each chunk's logits go forward and backward at once, so they are never all in memory.
void policy_loss_backward(PolicyLoss *loss, const Scorer *scorer, Backward *backward,
                          const Objective *objective) {
    Device *device = scorer->model->device;
    int32_t tokens = scorer_tokens(scorer);
    InputCursor cursor = {loss, scorer, objective, scorer->micro.episodes, .done = loss->listed ? tokens : 0};
    if (loss->listed)
        device->ops->upload(device, loss->inputs, loss->listed + scorer->packed.earlier_tokens,
                            (size_t)tokens * sizeof *loss->inputs);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity) {
        Logits logits =
            score_chunk_with_inputs(&cursor, first, SMALLER(first + scorer->head.capacity, tokens));
        const TokenScore *scores = scorer->scores + first;
        TokenLoss *losses = loss->losses + first;
        device->ops->loss(device, losses, scores, loss->inputs + first, logits.rows,
                          loss_settings(objective->algorithm));
        device->ops->logits_backward(device, backward->d_logits, &logits, scorer->targets + first, scores,
                                     losses);
        backward_head(scorer->model, backward, &scorer->head, scorer->rows + first, logits.rows);
    }
}

static LossTotals token_totals(const Episode *episode, int32_t token, TokenScore score, TokenLoss loss,
                               const Objective *objective) {
    bool has_sampler = objective->algorithm->advantage != ADVANTAGE_ONE,
         is_stale = token_is_stale(episode, token, objective);
    double gap = fabs((double)score.logprob - episode->logprobs[token]);
    return (LossTotals){1,
                        loss.loss,
                        loss.clipped,
                        loss.kl,
                        score.entropy,
                        .stale_tokens = is_stale,
                        .gap_max = has_sampler && !is_stale ? gap : 0};
}

LossTotals policy_loss_totals(const PolicyLoss *loss, const Scorer *scorer, const Objective *objective) {
    Device *device = scorer->model->device;
    int32_t tokens = scorer_tokens(scorer), at = -scorer->packed.earlier_tokens;
    TokenScore *scores = scorer_download(scorer, 0, tokens);
    TokenLoss *losses = NEW(TokenLoss, tokens);
    device->ops->download(device, losses, loss->losses, (size_t)tokens * sizeof *losses);
    MicroBatch micro = scorer->micro;
    LossTotals totals = {0};
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++) {
        for (int32_t i = 0; i < episode->completion_length; i++) {
            if (episode_is_given(episode, i))
                continue;
            if (at >= 0 && at < tokens)
                loss_totals_add(&totals, token_totals(episode, i, scores[at], losses[at], objective));
            at++;
        }
    }
    free(losses);
    free(scores);
    return totals;
}
