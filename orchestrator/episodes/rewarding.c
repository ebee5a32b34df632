#include "orchestrator/episodes/rewarding.h"

#include "base/integers.h"
#include "envs/reward_calls.h"
#include "orchestrator/episodes/env_calls.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/worker/environments.h"

static void decode_completion(const PromptGroup *group, int32_t index, bool is_raw, Buffer *text) {
    const Episode *episode = &group->episodes[index];
    size_t tokens = (size_t)episode->completion_length - (!is_raw && episode->ending == ENDING_EOS);
    tokenizer_decode(group->source->assets->tokenizer, episode_completion(episode), tokens, !is_raw, text);
}

static ScoreSample sample_of(const PromptGroup *group, int32_t index, const Buffer *raw_text) {
    const Episode *episode = &group->episodes[index];
    const Transcript *dialogue = group->transcripts ? &group->transcripts[index] : &(Transcript){0};
    return (ScoreSample){.episode = env_calls_episode_key(group, index),
                         .text = &group->scores[index].completion,
                         .raw_text = raw_text,
                         .messages = dialogue->messages,
                         .prompt_messages = dialogue->prompt_messages,
                         .prompt = dialogue->prompt_text,
                         .ids = episode_completion(episode),
                         .count = episode->completion_length,
                         .is_cut = episode->ending == ENDING_LENGTH};
}

// From the samples, and not from the controller, whose step depends on when they happen to end.
static int32_t newest_version(const Episode *episodes, int32_t count) {
    int32_t newest = 0;
    for (const Episode *episode = episodes; episode < episodes + count; episode++)
        for (int32_t token = 0; token < episode->completion_length; token++)
            newest = LARGER(newest, episode->versions[token]);
    return newest;
}

// For one episode, or with WHOLE_GROUP for the rewards that take groups.
static void ask(PromptGroup *group, Workers *workers, int32_t index) {
    const Job *job = group->source->job;
    EnvSpec spec = environments_spec(job);
    bool is_group = index == WHOLE_GROUP;
    int32_t first = is_group ? 0 : index, count = is_group ? group->count : 1;
    Buffer *raw_texts = NEW(Buffer, count), batch = {0};
    ScoreSample *samples = NEW(ScoreSample, count);
    for (int32_t i = 0; i < count; i++) {
        if (reward_calls_need_raw_text(&spec))
            decode_completion(group, first + i, true, &raw_texts[i]);
        samples[i] = sample_of(group, first + i, &raw_texts[i]);
    }
    int32_t step = newest_version(group->episodes + first, count);
    ScoreRequest request = {&group->prompt,
                            step,
                            job->steps,
                            step * workers->sizes->epochs_a_step,
                            job->rollout.max_new_tokens,
                            samples,
                            count,
                            &group->scores[first]};
    (is_group ? reward_calls_add_group : reward_calls_add_sample)(&batch, &spec, &job->env.catalog, &request);
    if (batch.size > 0)
        env_calls_send(group, workers, index, &batch, 1);
    for (int32_t i = 0; i < count; i++)
        buffer_free(&raw_texts[i]);
    free(raw_texts);
    free(samples);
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
    const JobEnv *env = &group->source->job->env;
    int32_t for_groups = catalog_count_group_rewards(&env->catalog, env->rewards.count);
    decode_completion(group, index, false, &group->scores[index].completion);
    group->stages[index] = STAGE_REWARDING;
    if (for_groups < env->rewards.count)
        ask(group, workers, index);
    if (for_groups > 0 && prompt_group_count(group, STAGE_REWARDING) == group->count)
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
