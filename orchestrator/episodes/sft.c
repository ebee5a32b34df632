#include "orchestrator/episodes/sft.h"

#include "orchestrator/episodes/forward_only.h"

bool sft_applies(const Prompts *source) {
    const Job *job = source->job;
    return job->algorithm.name == ALGORITHM_SFT &&
           (source->use == PROMPTS_TRAIN || job->env.rewards.count == 0);
}

// Only a task's answer can be too long here: such a row is refused or skipped at the start.
static void append_completion(Episode *episode, const PromptGroup *group, int32_t version) {
    const TokenList *ids = &group->prompt.completion_ids;
    int32_t length = SMALLER((int32_t)ids->count, group->source->job->rollout.max_new_tokens);
    for (int32_t i = 0; i < length; i++)
        episode_append(episode, ids->items[i], 0, version);
    episode->ending = (size_t)length < ids->count ? ENDING_LENGTH : ENDING_EOS;
}

void sft_fill(PromptGroup *group, int32_t version) {
    for (int32_t i = 0; i < group->count; i++) {
        Episode *episode = &group->episodes[i];
        append_completion(episode, group, version);
        episode->unscored = true;
        group->stages[i] = STAGE_DONE;
    }
    group->is_given = group->is_settled = true;
}

double sft_loss(const EpisodeBatch *batch, Workers *workers) {
    Episode *episodes = NEW(Episode, batch->prompt_count), **list = NEW(Episode *, batch->prompt_count);
    int32_t count = 0;
    for (int32_t i = 0; i < batch->prompt_count; i++) {
        const Prompt *prompt = &batch->groups[i]->prompt;
        if (prompt->completion_ids.count == 0)
            continue;
        episodes[count] = episode_create(i, i, prompt->ids.items, (int32_t)prompt->ids.count);
        append_completion(&episodes[count], batch->groups[i], 0);
        list[count] = &episodes[count];
        count++;
    }
    forward_only(workers, &(ForwardTask){OUTPUT_START_LOGPROBS, list, count}, 1);
    double sum = 0;
    for (int32_t i = 0; i < count; i++)
        for (int32_t token = 0; token < episodes[i].completion_length; token++)
            sum -= episodes[i].start_logprobs[token];
    double loss = sum / (double)completion_tokens((MicroBatch){episodes, count});
    free(list);
    episodes_free(episodes, count);
    return loss;
}
