// Turns an episode into a LossInputs for each token: its old and reference log-probabilities, its advantage
// and its weight. Whatever depends on a whole sample, such as GSPO's ratio, is settled here,
// so that a device sees one token at a time.
//
// The sampler's log-probabilities are the old policy's, bit for bit, so no pass recomputes them.
// Only a stale token has an old log-probability of its own: that under the weights at the step's
// start, which is Episode.start_logprobs, or without those the trainer's present one.
#pragma once

#include "base/episode.h"
#include "kernels/device.h"
#include "trainer/objective.h"

LossSettings loss_settings(const Algorithm *algorithm);

static inline bool token_is_stale(const Episode *episode, int32_t token, const Objective *objective) {
    return !episode_is_given(episode, token) && episode_version(episode, token) < objective->version;
}

// Whether some of its tokens are stale, and take an importance weight.
bool episode_has_stale_weights(const Episode *episode, const Objective *objective);
// Whether its inputs depend on the trainer's present log-probabilities.
bool loss_inputs_need_logprobs(const Episode *episode, const Objective *objective);

// `inputs` and `logprobs` have one item for each sampled token. `logprobs` is read only if they are needed.
// Returns the sum of the stale tokens' importance weights.
double loss_inputs_fill(LossInputs *inputs, const Episode *episode, const float *logprobs,
                        const Objective *objective);
