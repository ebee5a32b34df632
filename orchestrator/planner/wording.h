// Placements, forecasts and prices, as text for people and as JSON.
#pragma once

#include "base/buffer.h"
#include "orchestrator/planner/cost/forecast.h"
#include "orchestrator/planner/cost/price.h"

typedef struct {
    char text[32];
} Phrase;

// As in "850 ms", "5.61 s" and "3.2 h".
Phrase phrase_seconds(double seconds);
// As in "64.0 MiB" and "41.3 GiB".
Phrase phrase_bytes(double bytes);

// As in "0-3, 6", in rising order.
void describe_ranks(Pool pool, Buffer *out);
// As in "rollout TP 2 x DP 2 on ranks 0-3; reference, trainer TP 4 x DP 1 on ranks 0-3".
void describe_placement(const Placement *placement, Buffer *out);

// Each role's tp, dp and ranks.
json_t *placement_json(const Placement *placement);
// Under the names of the metrics that they predict.
json_t *forecast_json(const Forecast *forecast);
json_t *price_json(const Price *price);
// Lines on the `before`, `after` and `price` of a move, if it has them.
void describe_prospects(const json_t *move, Buffer *out);
