// Has the models that do not sample read a step's episodes.
#pragma once

#include "orchestrator/episodes/collection.h"
#include "orchestrator/rpc/workers.h"

// What the episodes' numbers are, and so who computes them.
typedef enum {
    READING_REFERENCE, // Episode.reference_logprobs
    READING_START,     // Episode.start_logprobs, by the trainer
    READING_TEACHER,   // Episode.teacher_logprobs
    READING_CRITIC,    // Episode.values
    READING_REWARD,    // Episode.values too, of texts that were made for the reward model
} Reading;

typedef struct {
    Reading reading;
    Episode *const *episodes;
    int32_t count;
} ReadingTask;

// All tasks are under way at once, so roles on different ranks work side by side.
void scoring_read(Workers *workers, const ReadingTask *tasks, int32_t count);
