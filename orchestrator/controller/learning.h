// What the controller has the workers do with a step's episodes.
#pragma once

#include "orchestrator/controller/collection.h"
#include "orchestrator/controller/crew.h"

// Gives each episode its reference log-probabilities, if the job has a KL term.
void learning_score(Collection *collection, Crew *crew);

typedef struct {
    LossTotals totals; // over all updates, but the gap only over the first: later ones have moved
    double learning_rate;
    double gradient_norm; // the mean over updates
    int32_t updates, skipped_updates;
} Learned;

Learned learning_train(Collection *collection, Crew *crew, int32_t step);
