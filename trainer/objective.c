#include "trainer/objective.h"

#include <math.h>

// A NaN wins, so that it shows.
static double larger_gap(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

void loss_totals_add(LossTotals *sum, LossTotals part) {
    sum->tokens += part.tokens;
    sum->loss += part.loss;
    sum->clipped += part.clipped;
    sum->kl += part.kl;
    sum->entropy += part.entropy;
    sum->stale_tokens += part.stale_tokens;
    sum->stale_weight += part.stale_weight;
    sum->gap_max = larger_gap(sum->gap_max, part.gap_max);
}
