#include "orchestrator/episodes/prompt_group.h"

#include "base/integers.h"
#include "orchestrator/data/row_rewards.h"
#include "orchestrator/worker/reward_request.h"

PromptGroup *prompt_group_create(const Prompts *source, int64_t position, Prompt prompt, int32_t count) {
    PromptGroup *group = NEW(PromptGroup, 1);
    *group = (PromptGroup){source,
                           position,
                           .prompt = prompt,
                           .count = count,
                           .episodes = NEW(Episode, count),
                           .stages = NEW(Stage, count),
                           .scores = NEW(Scores, count),
                           .replica = -1,
                           .env_rank = -1};
    const PromptSet *set = prompts_set_at(source, position);
    const TokenList *ids = &group->prompt.ids;
    for (int32_t i = 0; i < count; i++) {
        group->episodes[i] = episode_create(position * count + i, position, ids->items, (int32_t)ids->count);
        group->scores[i] = row_rewards_scores(set, group->prompt.row);
    }
    return group;
}

void prompt_group_free(PromptGroup *group) {
    if (group->episodes)
        episodes_free(group->episodes, group->count);
    for (int32_t i = 0; i < group->count; i++)
        scores_free(&group->scores[i]);
    transcripts_free(group->transcripts, group->count);
    prompt_free(&group->prompt);
    free(group->stages);
    free(group->scores);
    free(group);
}

// As a sample's, it leaves out the end token. But it keeps those between its messages, which are trained too.
static void decode_given(const Tokenizer *tokenizer, const Episode *episode, Buffer *text) {
    const int32_t *ids = episode_completion(episode);
    size_t count = (size_t)episode->completion_length;
    if (episode->ending == ENDING_EOS && count > 0)
        count = LARGER(tokenizer_count_before_spaces(tokenizer, ids, count), 1) - 1;
    tokenizer_decode(tokenizer, ids, count, false, text);
}

Buffer prompt_group_completion(const PromptGroup *group, int32_t index) {
    Buffer text = {0};
    (group->is_given ? decode_given : reward_request_text)(group->source->assets->tokenizer,
                                                           &group->episodes[index], &text);
    return text;
}

int32_t prompt_group_count(const PromptGroup *group, Stage stage) {
    int32_t count = 0;
    for (int32_t i = 0; i < group->count; i++)
        count += group->stages[i] == stage;
    return count;
}
