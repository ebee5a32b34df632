// A batch of finished groups, in the order of their prompts, with all episodes in one array.
#pragma once

#include "base/integers.h"
#include "orchestrator/episodes/prompt_group.h"

typedef struct {
    const Prompts *source;
    int32_t prompt_count, group, count;
    PromptGroup **groups; // [prompt_count] without their episodes
    Episode *episodes;    // [count]
    int64_t preemptions;
    int32_t dropped;                        // groups that dynamic sampling passed over
    VECTOR(PromptGroup *) dropped_failures; // those of them in which a reward failed
} Collection;

// An empty one, with room for `prompts` groups.
Collection collection_create(const Prompts *source, int32_t prompts, int32_t group);
// Takes the group over.
void collection_add(Collection *collection, PromptGroup *group);
// The same for one that dynamic sampling passed over.
void collection_drop(Collection *collection, PromptGroup *group);
void collection_free(Collection *collection);

// The episodes whose rewards failed.
int32_t collection_failures(const Collection *collection);

static inline const Prompt *collection_prompt(const Collection *collection, int32_t episode) {
    return &collection->groups[episode / collection->group]->prompt;
}

static inline const Scores *collection_scores(const Collection *collection, int32_t episode) {
    return &collection->groups[episode / collection->group]->scores[episode % collection->group];
}
