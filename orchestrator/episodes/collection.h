// A batch of finished cohorts, in the order of their prompts, with all episodes in one array.
#pragma once

#include "base/integers.h"
#include "orchestrator/episodes/cohort.h"

typedef struct {
    const Prompts *source;
    int32_t prompt_count, group, count;
    Cohort **cohorts;  // [prompt_count] without their episodes
    Episode *episodes; // [count]
    int64_t preemptions;
    int32_t dropped;                   // cohorts that dynamic sampling passed over
    VECTOR(Cohort *) dropped_failures; // those of them in which a reward failed
} Collection;

// An empty one, with room for `prompts` cohorts.
Collection collection_create(const Prompts *source, int32_t prompts, int32_t group);
// Takes the cohort over.
void collection_add(Collection *collection, Cohort *cohort);
// The same for one that dynamic sampling passed over.
void collection_drop(Collection *collection, Cohort *cohort);
void collection_free(Collection *collection);

// The episodes whose rewards failed.
int32_t collection_failures(const Collection *collection);

static inline const Prompt *collection_prompt(const Collection *collection, int32_t episode) {
    return &collection->cohorts[episode / collection->group]->prompt;
}

static inline const Verdict *collection_verdict(const Collection *collection, int32_t episode) {
    return &collection->cohorts[episode / collection->group]->verdicts[episode % collection->group];
}
