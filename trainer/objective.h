// What a round of training minimises, and what it reports.
#pragma once

#include "trainer/settings.h"

typedef struct {
    const Algorithm *algorithm;
    float temperature;
    int32_t version;  // of the weights at the step's start; a token of an earlier one is stale
    float value_clip; // for a critic
} Objective;

// Sums over sampled tokens. A critic reports only the first three.
typedef struct {
    double tokens, loss, clipped;
    double kl, entropy;
    double stale_tokens, stale_weight;
    double gap_max; // the largest distance from the sampler's log-probability, among fresh tokens
} LossTotals;

void loss_totals_add(LossTotals *sum, LossTotals part);
