#include "base/episode.h"

#include "base/integers.h"
#include "base/memory.h"

Episode episode_create(int64_t id, int64_t group, const int32_t *prompt, int32_t prompt_length) {
    REQUIRE(prompt_length > 0);
    return (Episode){.id = id,
                     .group = group,
                     .prompt_length = prompt_length,
                     .tokens = CLONE(int32_t, prompt, prompt_length)};
}

// Most episodes have one version, and so spare the controller an array to copy and to search.
static void append_version(Episode *episode, size_t done, int32_t version) {
    if (!episode->versions && (done == 0 || version == episode->version)) {
        episode->version = version;
        return;
    }
    size_t known = episode->versions ? done : 0;
    episode->versions = memory_resize(episode->versions, done + 1, sizeof(int32_t));
    for (; known < done; known++)
        episode->versions[known] = episode->version;
    episode->versions[done] = version;
}

void episode_append(Episode *episode, int32_t token, float logprob, int32_t version) {
    size_t done = (size_t)episode->completion_length++, at = (size_t)episode->prompt_length + done;
    episode->tokens = memory_resize(episode->tokens, at + 1, sizeof(int32_t));
    episode->logprobs = memory_resize(episode->logprobs, done + 1, sizeof(float));
    episode->tokens[at] = token;
    episode->logprobs[done] = logprob;
    append_version(episode, done, version);
}

void episode_append_given(Episode *episode, const int32_t *tokens, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        episode_append(episode, tokens[i], 0, VERSION_GIVEN);
}

void episode_free(Episode *episode) {
    free(episode->tokens);
    free(episode->logprobs);
    free(episode->versions);
    free(episode->reference_logprobs);
    free(episode->teacher_logprobs);
    free(episode->start_logprobs);
    free(episode->values);
    free(episode->returns);
    free(episode->advantages);
    *episode = (Episode){0};
}

void episodes_free(Episode *episodes, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        episode_free(&episodes[i]);
    free(episodes);
}

VersionRange episode_versions(const Episode *episode) {
    VersionRange range = {INT32_MAX, 0};
    int32_t distinct =
        episode->versions ? episode->completion_length : SMALLER(episode->completion_length, 1);
    for (int32_t i = 0; i < distinct; i++)
        if (!episode_is_given(episode, i))
            range = (VersionRange){SMALLER(range.oldest, episode_version(episode, i)),
                                   LARGER(range.newest, episode_version(episode, i))};
    return range;
}

int32_t episode_sampled_length(const Episode *episode) {
    if (!episode->versions)
        return episode->version == VERSION_GIVEN ? 0 : episode->completion_length;
    int32_t length = 0;
    for (int32_t i = 0; i < episode->completion_length; i++)
        length += !episode_is_given(episode, i);
    return length;
}

int32_t episodes_group_end(const Episode *episodes, int32_t count, int32_t first) {
    int32_t end = first + 1;
    while (end < count && episodes[end].group == episodes[first].group)
        end++;
    return end;
}
