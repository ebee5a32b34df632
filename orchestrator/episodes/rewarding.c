#include "orchestrator/episodes/rewarding.h"

#include "base/integers.h"
#include "envs/scoring.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/episodes/tooling.h"
#include "orchestrator/worker/environments.h"

static void decode_completion(const Cohort *cohort, int32_t index, bool is_raw, Buffer *text) {
    const Episode *episode = &cohort->episodes[index];
    size_t tokens = (size_t)episode->completion_length - (!is_raw && episode->ending == ENDING_EOS);
    tokenizer_decode(cohort->source->assets->tokenizer, episode_completion(episode), tokens, !is_raw, text);
}

static ScoreSample sample_of(const Cohort *cohort, int32_t index, const Buffer *raw_text) {
    const Episode *episode = &cohort->episodes[index];
    const Transcript *dialogue = cohort->dialogues ? &cohort->dialogues[index] : &(Transcript){0};
    return (ScoreSample){.episode = tooling_episode_key(cohort, index),
                         .text = &cohort->verdicts[index].completion,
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

// For one episode, or with WHOLE_COHORT for the rewards that take groups.
static void ask(Cohort *cohort, Crew *crew, int32_t index) {
    const Job *job = cohort->source->job;
    EnvSpec spec = environments_spec(job);
    bool is_group = index == WHOLE_COHORT;
    int32_t first = is_group ? 0 : index, count = is_group ? cohort->count : 1;
    Buffer *raw_texts = NEW(Buffer, count), errand = {0};
    ScoreSample *samples = NEW(ScoreSample, count);
    for (int32_t i = 0; i < count; i++) {
        if (scoring_needs_raw_text(&spec))
            decode_completion(cohort, first + i, true, &raw_texts[i]);
        samples[i] = sample_of(cohort, first + i, &raw_texts[i]);
    }
    int32_t step = newest_version(cohort->episodes + first, count);
    ScoreRequest request = {&cohort->prompt,
                            step,
                            job->steps,
                            step * crew->outline->epochs_a_step,
                            job->rollout.max_new_tokens,
                            samples,
                            count,
                            &cohort->verdicts[first]};
    (is_group ? scoring_ask_group : scoring_ask_sample)(&errand, &spec, &job->env.catalog, &request);
    if (errand.size > 0)
        tooling_send(cohort, crew, index, &errand, 1);
    for (int32_t i = 0; i < count; i++)
        buffer_free(&raw_texts[i]);
    free(raw_texts);
    free(samples);
}

static void stop_at_failure(const Cohort *cohort, int32_t index) {
    int32_t reward = 0,
            step = newest_version(&cohort->episodes[index], 1) + (cohort->source->use == PROMPTS_TRAIN);
    while (cohort->verdicts[index].marks[reward].kind != MARK_FAILED)
        reward++;
    Error cause = failures_keep(cohort, index, reward, step);
    fatal("the reward %s failed, and env.on_failure is `stop`: %s",
          cohort->source->job->env.rewards.items[reward].name, cause.message);
}

static void finish_if_whole(Cohort *cohort, Crew *crew, int32_t index) {
    const JobEnv *env = &cohort->source->job->env;
    Verdict *verdict = &cohort->verdicts[index];
    if (cohort->stages[index] != STAGE_JUDGING || verdict_count(verdict, MARK_PENDING) > 0)
        return;
    verdict->failed = verdict_count(verdict, MARK_FAILED) > 0;
    if (verdict->failed && env->on_failure == JOB_FAILURE_STOP)
        stop_at_failure(cohort, index);
    Episode *episode = &cohort->episodes[index];
    episode->reward = verdict_total(verdict, env->rewards.items);
    episode->unscored = !verdict_is_scored(verdict, env->on_failure == JOB_FAILURE_IGNORE);
    cohort->stages[index] = STAGE_DONE;
    if (cohort->env_rank >= 0)
        tooling_close(cohort, crew, index);
}

// A group is scored whole and in order, so that no result depends on which of its samples ended first.
void rewarding_begin(Cohort *cohort, Crew *crew, int32_t index) {
    const JobEnv *env = &cohort->source->job->env;
    int32_t for_groups = catalog_count_group_rewards(&env->catalog, env->rewards.count);
    decode_completion(cohort, index, false, &cohort->verdicts[index].completion);
    cohort->stages[index] = STAGE_JUDGING;
    if (for_groups < env->rewards.count)
        ask(cohort, crew, index);
    if (for_groups > 0 && cohort_count(cohort, STAGE_JUDGING) == cohort->count)
        ask(cohort, crew, WHOLE_COHORT);
    finish_if_whole(cohort, crew, index);
}

void rewarding_take(Cohort *cohort, Crew *crew, const Message *answer) {
    json_t *replies = errand_read_replies(answer->payload.data, answer->payload.size);
    const JobEnv *env = &cohort->source->job->env;
    verdicts_take(cohort->verdicts, cohort->count, answer->item, env->rewards.items, &env->catalog, replies);
    json_decref(replies);
    bool is_group = answer->item == WHOLE_COHORT;
    for (int32_t i = is_group ? 0 : answer->item; i < (is_group ? cohort->count : answer->item + 1); i++)
        finish_if_whole(cohort, crew, i);
}
