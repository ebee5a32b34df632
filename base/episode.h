// One sample's way through a step: a prompt, its completion, and what was learned about it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    ENDING_NONE,   // not sampled to its end yet
    ENDING_EOS,    // by an end token, which is the completion's last
    ENDING_STOP,   // by a stop string, which the completion holds
    ENDING_LENGTH, // cut at the limit, with nothing added
} Ending;

// The version of a token that the model did not write, such as a tool's output. It carries no loss.
enum { VERSION_GIVEN = -1 };

typedef struct {
    int64_t id;    // counts samples from the start of the job, and keys their random numbers
    int64_t group; // neighbouring episodes of one group have the same prompt
    int32_t prompt_length, completion_length;
    int32_t turn;      // counts from 0
    int32_t version;   // of every token, while `versions` is NULL
    int32_t *tokens;   // [prompt_length + completion_length]
    float *logprobs;   // [completion_length] the sampler's
    int32_t *versions; // [completion_length] the steps that had trained each token's sampler, or NULL
    double entropy;    // of the sampler, summed over the sampled tokens
    Ending ending;
    double reward;
    bool unscored;   // no reward applies to it, so it has no advantage and counts in no baseline
    bool ranks_last; // its reward failed, so its advantage may not exceed that of a sample which was scored
    float advantage;
    float weight; // each of its tokens' share of an update's loss

    // Each is [completion_length], or NULL where the algorithm has no use for it.
    float *reference_logprobs, *teacher_logprobs;
    float *start_logprobs;   // under the trainer's weights at the step's start
    float *values, *returns; // the critic's before the step, and what they should have been
    float *advantages;       // in place of `advantage`, where tokens differ
} Episode;

Episode episode_create(int64_t id, int64_t group, const int32_t *prompt, int32_t prompt_length);
void episode_append(Episode *episode, int32_t token, float logprob, int32_t version);
void episode_append_given(Episode *episode, const int32_t *tokens, int32_t count);
void episode_free(Episode *episode);
// Frees each episode, and the array.
void episodes_free(Episode *episodes, int32_t count);

static inline const int32_t *episode_completion(const Episode *episode) {
    return episode->tokens + episode->prompt_length;
}

static inline int32_t episode_version(const Episode *episode, int32_t token) {
    return episode->versions ? episode->versions[token] : episode->version;
}

static inline bool episode_is_given(const Episode *episode, int32_t token) {
    return episode_version(episode, token) == VERSION_GIVEN;
}

// Of its sampled tokens. Without any, they are INT32_MAX and 0.
typedef struct {
    int32_t oldest, newest;
} VersionRange;

VersionRange episode_versions(const Episode *episode);

// The completion's tokens that are not given.
int32_t episode_sampled_length(const Episode *episode);

// The end of the run of episodes that share a group with episodes[first].
int32_t episodes_group_end(const Episode *episodes, int32_t count, int32_t first);
