// A batch of episodes, sampled and rewarded. They are kept by id, so the order in which they arrive
// changes nothing.
#pragma once

#include "orchestrator/controller/crew.h"

typedef struct {
    const Prompts *source;
    int32_t prompt_count, group, count;
    Prompt *prompts;     // [prompt_count]
    Episode *episodes;   // [count]
    Buffer *completions; // [count] as the rewards saw them
    double *rewards;     // [count, the job's rewards] before weighting
    int64_t preemptions;
    int32_t failed_rewards; // episodes whose environment worker crashed or timed out: their reward is 0
} Collection;

// Takes prompts `first` to `first + count - 1`, each for `group` episodes.
Collection collection_admit(const Prompts *source, int64_t first, int32_t count, int32_t group);
void collection_collect(Collection *collection, Crew *crew);
void collection_free(Collection *collection);

static inline const Prompt *collection_prompt(const Collection *collection, int32_t episode) {
    return &collection->prompts[episode / collection->group];
}
