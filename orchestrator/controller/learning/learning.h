// What the controller has the workers do with a step's episodes.
#pragma once

#include "orchestrator/episodes/collection.h"
#include "orchestrator/rpc/workers.h"

// These give the episodes what their advantages and losses need from other models. The first needs only the
// tokens of the step's episodes, and the second is for those that a gate or their age singles out.
void learning_score_early(const Job *job, Episode *const *episodes, Workers *workers);
void learning_score_late(Collection *collection, Workers *workers, int32_t step);

// Of one model, over a step.
typedef struct {
    LossTotals totals; // over all updates, but the gap only over the first: later ones have moved
    double learning_rate;
    double gradient_norm; // the mean over updates
    int32_t updates, skipped_updates;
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

UpdateResult learning_train(Collection *collection, Workers *workers, int32_t step);
