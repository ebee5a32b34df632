// A batch of finished groups, in the order of their prompts, with all episodes in one array.
#pragma once

#include "base/integers.h"
#include "orchestrator/episodes/prompt_group.h"
#include "trainer/packing.h"

typedef struct {
    const Prompts *source;
    const Job *job;
    int32_t prompt_count, group, count;
    PromptGroup **groups; // [prompt_count] whose episodes lie in the array below
    Episode *episodes;    // [count]
    int64_t preemptions;
    int32_t dropped;                        // groups that dynamic sampling passed over
    VECTOR(PromptGroup *) dropped_failures; // those of them in which a reward failed
} EpisodeBatch;

// An empty one, with room for `prompts` groups.
EpisodeBatch episode_batch_create(const Prompts *source, int32_t prompts, int32_t group);
// Takes the group over.
void episode_batch_add(EpisodeBatch *batch, PromptGroup *group);
// The same for one that dynamic sampling passed over.
void episode_batch_drop(EpisodeBatch *batch, PromptGroup *group);
void episode_batch_free(EpisodeBatch *batch);

// One of so many even parts, of whole groups.
MicroBatch episode_batch_part(const EpisodeBatch *batch, int32_t parts, int32_t part);

static inline const Prompt *batch_prompt(const EpisodeBatch *batch, int32_t episode) {
    return &batch->groups[episode / batch->group]->prompt;
}

static inline const Scores *batch_scores(const EpisodeBatch *batch, int32_t episode) {
    return &batch->groups[episode / batch->group]->scores[episode % batch->group];
}

static inline Buffer batch_completion(const EpisodeBatch *batch, int32_t episode) {
    return prompt_group_completion(batch->groups[episode / batch->group], episode % batch->group);
}

// NULL in a job without tools.
static inline const Transcript *batch_transcript(const EpisodeBatch *batch, int32_t episode) {
    const Transcript *transcripts = batch->groups[episode / batch->group]->transcripts;
    return transcripts ? &transcripts[episode % batch->group] : NULL;
}
