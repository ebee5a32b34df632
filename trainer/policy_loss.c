#include "trainer/policy_loss.h"

#include "trainer/goals.h"

#include <math.h>

PolicyLoss policy_loss_allocate(int32_t micro_tokens, Arena *arena) {
    PolicyLoss loss = {.goals = TAKE(arena, TokenGoal, micro_tokens)};
    loss.losses = TAKE(arena, TokenLoss, micro_tokens);
    return loss;
}

// Goals go to the device for whole episodes, in order.
typedef struct {
    PolicyLoss *loss;
    const Scorer *scorer;
    const Objective *objective;
    bool needs_scores;
    const Episode *next; // the first episode without goals,
    int32_t done;        // and the sampled tokens before it
} Aiming;

// Where the episode that holds token `end - 1` ends.
static int32_t episode_boundary(const Aiming *aiming, int32_t end) {
    int32_t boundary = aiming->done;
    for (const Episode *episode = aiming->next; boundary < end; episode++)
        boundary += episode_sampled_length(episode);
    return boundary;
}

static void upload_goals(Aiming *aiming, int32_t boundary) {
    Device *device = aiming->scorer->model->device;
    int32_t count = boundary - aiming->done;
    if (count == 0)
        return;
    TokenScore *scores = aiming->needs_scores ? scorer_download(aiming->scorer, aiming->done, count) : NULL;
    TokenGoal *goals = NEW(TokenGoal, count);
    for (int32_t at = 0; at < count; at += episode_sampled_length(aiming->next++))
        aiming->loss->stale_weight +=
            goals_fill(goals + at, aiming->next, scores ? scores + at : NULL, aiming->objective);
    device->ops->upload(device, aiming->loss->goals + aiming->done, goals, (size_t)count * sizeof *goals);
    aiming->done = boundary;
    free(goals);
    free(scores);
}

// Where goals depend on scores, the rest of the chunk's last episode is scored first, since the head
// holds one chunk's logits.
static Logits aim_chunk(Aiming *aiming, int32_t first, int32_t end) {
    const Scorer *scorer = aiming->scorer;
    float temperature = aiming->objective->temperature;
    int32_t boundary = episode_boundary(aiming, end);
    for (int32_t at = LARGER(end, aiming->done); at < boundary; at += scorer->head.capacity)
        scorer_chunk(scorer, at, SMALLER(boundary - at, scorer->head.capacity), temperature);
    Logits logits = scorer_chunk(scorer, first, end - first, temperature);
    upload_goals(aiming, boundary);
    return logits;
}

// Each chunk's logits go forward and backward at once, so they are never all in memory.
void policy_loss_backward(PolicyLoss *loss, const Scorer *scorer, Backward *backward, MicroBatch micro,
                          const Objective *objective) {
    Device *device = scorer->model->device;
    int32_t tokens = scorer_tokens(scorer);
    Aiming aiming = {loss, scorer, objective, .next = micro.episodes};
    loss->stale_weight = 0;
    for (int32_t i = 0; i < micro.count; i++)
        aiming.needs_scores |= goals_need_scores(&micro.episodes[i], objective);
    if (!aiming.needs_scores)
        upload_goals(&aiming, tokens);
    for (int32_t first = 0; first < tokens; first += scorer->head.capacity) {
        Logits logits = aim_chunk(&aiming, first, SMALLER(first + scorer->head.capacity, tokens));
        const TokenScore *scores = scorer->scores + first;
        TokenLoss *losses = loss->losses + first;
        device->ops->loss(device, losses, scores, loss->goals + first, logits.rows,
                          loss_settings(objective->algorithm));
        device->ops->logits_backward(device, backward->d_logits, &logits, scorer->targets + first, scores,
                                     losses);
        backward_head(scorer->model, backward, &scorer->head, scorer->rows + first, logits.rows);
    }
}

LossTotals policy_loss_totals(const PolicyLoss *loss, const Scorer *scorer, MicroBatch micro,
                              const Objective *objective) {
    Device *device = scorer->model->device;
    int32_t tokens = scorer_tokens(scorer), at = 0;
    TokenScore *scores = scorer_download(scorer, 0, tokens);
    TokenLoss *losses = NEW(TokenLoss, tokens);
    device->ops->download(device, losses, loss->losses, (size_t)tokens * sizeof *losses);
    bool has_sampler = objective->algorithm->advantage != ADVANTAGE_ONE;
    LossTotals totals = {.stale_weight = loss->stale_weight};
    for (const Episode *episode = micro.episodes; episode < micro.episodes + micro.count; episode++) {
        for (int32_t i = 0; i < episode->completion_length; i++) {
            if (episode_is_given(episode, i))
                continue;
            bool is_stale = token_is_stale(episode, i, objective);
            double gap = fabs((double)scores[at].logprob - episode->logprobs[i]);
            loss_totals_add(&totals, (LossTotals){1, losses[at].loss, losses[at].clipped, losses[at].kl,
                                                  scores[at].entropy, .stale_tokens = is_stale,
                                                  .gap_max = has_sampler && !is_stale ? gap : 0});
            at++;
        }
    }
    free(losses);
    free(scores);
    return totals;
}
