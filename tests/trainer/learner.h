// One replica's model, optimizer and trainer, in memory that starts out as NaN.
#pragma once

#include "model/files/source.h"
#include "trainer/trainer.h"

typedef struct {
    int32_t micro_tokens;
    bool recompute;
    float temperature;
    Algorithm algorithm;
    int32_t version;
    float value_clip;
    bool in_rounds;
    int32_t length; // the limit on a prompt with its completion, if it is above micro_tokens
} LearnerSettings;

typedef struct {
    LearnerSettings settings;
    void *memory;
    Shards weights;
    Model model;
    Optimizer optimizer;
    Trainer trainer;
    Exponents ranges;
    GradientReport report; // of the last gradient
} Learner;

// All members of the group call these together.
Learner *learner_create(Device *device, Group *group, const ModelSource *source, LearnerSettings settings);
void learner_free(Learner *learner);

// Finds the gradient of an update as a job does, with any probe and repeat. Returns the totals of this
// member's.
LossTotals learner_accumulate(Learner *learner, MicroBatchList micro);

// Applies it, unless it is not finite.
void learner_update(Learner *learner, AdamSettings settings);

// Copies this member's rows of fp32 shards to their places in host memory [table->elements].
void download_rows(float *whole, const Shards *shards);
// The same for the gradient.
void download_gradient(float *whole, const Gradient *gradient);
