#include "orchestrator/episodes/collection.h"

Collection collection_create(const Prompts *source, int32_t prompts, int32_t group) {
    return (Collection){source, .group = group, .groups = NEW(PromptGroup *, prompts),
                        .episodes = NEW(Episode, (size_t)prompts * (size_t)group)};
}

void collection_add(Collection *collection, PromptGroup *group) {
    REQUIRE(group->count == collection->group);
    for (int32_t i = 0; i < group->count; i++)
        collection->episodes[collection->count++] = group->episodes[i];
    free(group->episodes);
    group->episodes = NULL;
    collection->groups[collection->prompt_count++] = group;
}

void collection_drop(Collection *collection, PromptGroup *group) {
    bool has_failure = false;
    for (int32_t i = 0; i < group->count; i++)
        has_failure |= group->scores[i].failed;
    collection->dropped++;
    if (has_failure)
        PUSH(&collection->dropped_failures, group);
    else
        prompt_group_free(group);
}

void collection_free(Collection *collection) {
    for (size_t i = 0; i < collection->dropped_failures.count; i++)
        prompt_group_free(collection->dropped_failures.items[i]);
    free(collection->dropped_failures.items);
    for (int32_t i = 0; i < collection->prompt_count; i++)
        prompt_group_free(collection->groups[i]);
    episodes_free(collection->episodes, collection->count);
    free(collection->groups);
    *collection = (Collection){0};
}

int32_t collection_failures(const Collection *collection) {
    int32_t failures = 0;
    for (int32_t i = 0; i < collection->count; i++)
        failures += collection_scores(collection, i)->failed;
    return failures;
}
