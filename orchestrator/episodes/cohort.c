#include "orchestrator/episodes/cohort.h"

#include "orchestrator/data/row_rewards.h"

Cohort *cohort_create(const Prompts *source, int64_t position, int32_t count) {
    Cohort *cohort = NEW(Cohort, 1);
    *cohort = (Cohort){source,
                       position,
                       .prompt = prompts_at(source, position),
                       .count = count,
                       .episodes = NEW(Episode, count),
                       .stages = NEW(Stage, count),
                       .verdicts = NEW(Verdict, count),
                       .replica = -1,
                       .env_rank = -1};
    const PromptSet *set = prompts_set_at(source, position);
    const TokenList *ids = &cohort->prompt.ids;
    for (int32_t i = 0; i < count; i++) {
        cohort->episodes[i] = episode_create(position * count + i, position, ids->items, (int32_t)ids->count);
        cohort->verdicts[i] = row_rewards_verdict(set, cohort->prompt.row);
    }
    return cohort;
}

void cohort_free(Cohort *cohort) {
    if (cohort->episodes)
        episodes_free(cohort->episodes, cohort->count);
    for (int32_t i = 0; i < cohort->count; i++)
        verdict_free(&cohort->verdicts[i]);
    transcripts_free(cohort->dialogues, cohort->count);
    prompt_free(&cohort->prompt);
    free(cohort->stages);
    free(cohort->verdicts);
    free(cohort);
}

int32_t cohort_count(const Cohort *cohort, Stage stage) {
    int32_t count = 0;
    for (int32_t i = 0; i < cohort->count; i++)
        count += cohort->stages[i] == stage;
    return count;
}
