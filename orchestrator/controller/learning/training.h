// A step's advantages and optimizer updates. The workers compute the loss: see trainer/policy_loss.h.
#pragma once

#include "orchestrator/controller/run.h"
#include "orchestrator/episodes/episode_batch.h"

// Of one model, over a step.
typedef struct {
    LossTotals totals; // over all updates, but the gap only over the first: later ones have moved
    double learning_rate;
    double gradient_norm; // the mean over updates
    int32_t updates, skipped_updates, repeated_updates;
} Learned;

// Sums over the samples that no trainer saw, since they had no gradient. Each counts once an epoch.
typedef struct {
    double samples, tokens;
    double entropy; // the sampler's
} Inert;

typedef struct {
    Learned policy, critic; // a model that was not trained has no updates
    Inert inert;
} UpdateResult;

UpdateResult train_on_batch(Run *run, EpisodeBatch *batch);
