#include "orchestrator/episodes/rewarding.h"

#include "base/integers.h"
#include "orchestrator/episodes/env_calls.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/worker/reward_request.h"

// From the samples, and not from the controller, whose step depends on when they happen to end.
static int32_t newest_version(const Episode *episodes, int32_t count) {
    int32_t newest = 0;
    for (int32_t i = 0; i < count; i++)
        newest = LARGER(newest, episode_versions(&episodes[i]).newest);
    return newest;
}

// All that rewards need of an episode. It borrows the tokens.
static Episode completion_of(const PromptGroup *group, int32_t index) {
    const Episode *episode = &group->episodes[index];
    return (Episode){.id = env_calls_episode_key(group, index),
                     .completion_length = episode->completion_length,
                     .tokens = episode->tokens + episode->prompt_length,
                     .ending = episode->ending};
}

// For one episode, or with WHOLE_GROUP for the rewards that take groups.
static void ask(PromptGroup *group, Workers *workers, int32_t index) {
    bool is_group = index == WHOLE_GROUP;
    int32_t first = is_group ? 0 : index, count = is_group ? group->count : 1;
    Episode *completions = NEW(Episode, count);
    json_t *dialogues = group->transcripts ? json_array() : NULL;
    for (int32_t i = first; i < first + count; i++) {
        completions[i - first] = completion_of(group, i);
        if (dialogues)
            json_array_append_new(dialogues, reward_request_dialogue(group->transcripts[i].messages,
                                                                     group->transcripts[i].prompt_messages,
                                                                     group->transcripts[i].prompt_text));
    }
    Buffer payload =
        reward_request_pack(group->source->job, &group->prompt, &group->scores[first], dialogues);
    int32_t step = newest_version(group->episodes + first, count);
    Message request = {MESSAGE_SCORE,
                       group->tag,
                       index,
                       .score = {is_group, step, step * workers->sizes->epochs_a_step},
                       .episodes = completions,
                       .count = count,
                       .payload = {payload.data, payload.size}};
    workers_post(workers, env_calls_address(group, workers, index), &request, 1);
    buffer_free(&payload);
    free(completions);
}

// Whether a reward that takes groups, or one that does not, applies to the group's row.
static bool has_reward(const PromptGroup *group, bool for_groups) {
    for (int32_t i = 0; i < group->scores->count; i++)
        if (group->scores->results[i].kind != RESULT_EXCLUDED &&
            catalog_takes_groups(&group->source->job->env.catalog, i) == for_groups)
            return true;
    return false;
}

static void stop_at_failure(const PromptGroup *group, int32_t index) {
    int32_t reward = 0,
            step = newest_version(&group->episodes[index], 1) + (group->source->use == PROMPTS_TRAIN);
    while (group->scores[index].results[reward].kind != RESULT_FAILED)
        reward++;
    Error cause = failures_keep(group, index, reward, step);
    fatal("the reward %s failed, and env.on_failure is `stop`: %s",
          group->source->job->env.rewards.items[reward].name, cause.message);
}

static void finish_if_whole(PromptGroup *group, Workers *workers, int32_t index) {
    const JobEnv *env = &group->source->job->env;
    Scores *scores = &group->scores[index];
    if (group->stages[index] != STAGE_REWARDING || scores_count(scores, RESULT_PENDING) > 0)
        return;
    scores->failed = scores_count(scores, RESULT_FAILED) > 0;
    if (scores->failed && env->on_failure == JOB_FAILURE_STOP)
        stop_at_failure(group, index);
    Episode *episode = &group->episodes[index];
    episode->reward = scores_total(scores, env->rewards.items);
    episode->unscored = !scores_is_scored(scores, env->on_failure == JOB_FAILURE_IGNORE);
    group->stages[index] = STAGE_DONE;
    if (group->env_rank >= 0)
        env_calls_close(group, workers, index);
}

// A group is scored whole and in order, so that no result depends on which of its samples ended first.
void rewarding_begin(PromptGroup *group, Workers *workers, int32_t index) {
    group->stages[index] = STAGE_REWARDING;
    if (has_reward(group, false))
        ask(group, workers, index);
    if (has_reward(group, true) && prompt_group_count(group, STAGE_REWARDING) == group->count)
        ask(group, workers, WHOLE_GROUP);
    finish_if_whole(group, workers, index);
}

void rewarding_take(PromptGroup *group, Workers *workers, const Message *answer) {
    json_t *replies = call_batch_read_replies(answer->payload.data, answer->payload.size);
    const JobEnv *env = &group->source->job->env;
    scores_take(group->scores, group->count, answer->item, env->rewards.items, &env->catalog, replies);
    json_decref(replies);
    bool is_group = answer->item == WHOLE_GROUP;
    for (int32_t i = is_group ? 0 : answer->item; i < (is_group ? group->count : answer->item + 1); i++)
        finish_if_whole(group, workers, i);
}
