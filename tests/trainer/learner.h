// One replica's model, optimizer and trainer, in memory that starts out as NaN.
#pragma once

#include "model/files/source.h"
#include "trainer/trainer.h"

typedef struct {
    int32_t micro_tokens; // also the limit on a prompt with its completion
    bool recompute;
    float temperature;
    Algorithm algorithm;
    int32_t version;
    float value_clip;
} LearnerSettings;

typedef struct {
    LearnerSettings settings;
    void *memory;
    Shards weights;
    Model model;
    Optimizer optimizer;
    Trainer trainer;
} Learner;

// All members of the group call these together.
Learner *learner_create(Device *device, Group *group, const ModelSource *source, LearnerSettings settings);
void learner_free(Learner *learner);

// Deals the micro-batches out in turn, as a job does. Returns the totals of this member's.
LossTotals learner_accumulate(Learner *learner, MicroBatchList micro);

// Copies this member's rows of fp32 shards to their places in host memory [table->elements].
void download_rows(float *whole, const Shards *shards);
