#include "orchestrator/episodes/episode_batch.h"

EpisodeBatch episode_batch_create(const Prompts *source, int32_t prompts, int32_t group) {
    return (EpisodeBatch){source, source->job, .group = group, .groups = NEW(PromptGroup *, prompts),
                          .episodes = NEW(Episode, (size_t)prompts * (size_t)group)};
}

void episode_batch_add(EpisodeBatch *batch, PromptGroup *group) {
    REQUIRE(group->count == batch->group);
    for (int32_t i = 0; i < group->count; i++)
        batch->episodes[batch->count++] = group->episodes[i];
    free(group->episodes);
    group->episodes = batch->episodes + batch->count - group->count;
    batch->groups[batch->prompt_count++] = group;
}

void episode_batch_drop(EpisodeBatch *batch, PromptGroup *group) {
    bool has_failure = false;
    for (int32_t i = 0; i < group->count; i++)
        has_failure |= group->scores[i].failed;
    batch->dropped++;
    if (has_failure)
        PUSH(&batch->dropped_failures, group);
    else
        prompt_group_free(group);
}

void episode_batch_free(EpisodeBatch *batch) {
    for (size_t i = 0; i < batch->dropped_failures.count; i++)
        prompt_group_free(batch->dropped_failures.items[i]);
    free(batch->dropped_failures.items);
    for (int32_t i = 0; i < batch->prompt_count; i++) {
        batch->groups[i]->episodes = NULL;
        prompt_group_free(batch->groups[i]);
    }
    episodes_free(batch->episodes, batch->count);
    free(batch->groups);
    *batch = (EpisodeBatch){0};
}

MicroBatch episode_batch_part(const EpisodeBatch *batch, int32_t parts, int32_t part) {
    int64_t first = part_start(batch->prompt_count, parts, part);
    int64_t end = part_start(batch->prompt_count, parts, part + 1);
    return (MicroBatch){batch->episodes + first * batch->group, (int32_t)(end - first) * batch->group};
}
