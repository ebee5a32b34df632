#include "orchestrator/controller/rewarding.h"

#include "envs/worker.h"

#include <string.h>

static Bytes text_bytes(const char *text) {
    return (Bytes){text, text ? strlen(text) : 0};
}

void rewarding_begin(Cohort *cohort, Crew *crew, int32_t index) {
    Episode *episode = &cohort->episodes[index];
    Buffer *text = &cohort->verdicts[index].completion;
    size_t tokens = (size_t)episode->completion_length - (episode->ending == ENDING_EOS);
    tokenizer_decode(cohort->source->assets->tokenizer, episode_completion(episode), tokens, true, text);
    Message request = {MESSAGE_REWARD,
                       cohort->tag,
                       index,
                       .prompt = text_bytes(cohort->prompt.text),
                       .completion = {text->data, text->size},
                       .answer = text_bytes(cohort->prompt.answer),
                       .episodes = episode,
                       .count = 1};
    cohort->stages[index] = STAGE_JUDGING;
    crew_post(crew, crew_environment(crew, episode->id), &request, 1);
}

void rewarding_take(Cohort *cohort, Crew *crew, const Message *answer) {
    (void)crew;
    RewardList specs = cohort->source->job->env.rewards;
    Verdict *verdict = &cohort->verdicts[answer->item];
    memcpy(verdict->rewards, answer->rewards.data, answer->rewards.size);
    for (int32_t i = 0; i < specs.count; i++)
        cohort->episodes[answer->item].reward += specs.items[i].weight * verdict->rewards[i];
    verdict->failed = answer->outcome != ENV_SCORED;
    cohort->stages[answer->item] = STAGE_DONE;
}
