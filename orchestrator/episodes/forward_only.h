// Has models run forward over episodes, for a number at each token of the completions.
#pragma once

#include "orchestrator/rpc/workers.h"

// Which numbers, and so which model.
typedef enum {
    OUTPUT_REFERENCE_LOGPROBS,
    OUTPUT_START_LOGPROBS, // the trainer's, at the step's start
    OUTPUT_TEACHER_LOGPROBS,
    OUTPUT_VALUES, // the critic's
    OUTPUT_REWARD, // in Episode.values too, of texts that were made for the reward model
} ForwardOutput;

typedef struct {
    ForwardOutput output;
    Episode *const *episodes;
    int32_t count;
} ForwardTask;

// All tasks are under way at once, so roles on different ranks work side by side.
void forward_only(Workers *workers, const ForwardTask *tasks, int32_t count);
