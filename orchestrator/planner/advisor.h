// Decides whether a run should move, by one rule: the forecast gain must repay the price.
//
// A gain is expected to last as long again as it has lasted, but not beyond the job's end. It must repay the
// price in half of that time. The other half pays for the way back, so the run does not flap.
#pragma once

#include "orchestrator/planner/cost/forecast.h"
#include "orchestrator/planner/cost/price.h"

typedef enum { DECISION_NONE, DECISION_MOVE, DECISION_STAY } Decision;

// A move, with the figures that speak for it and against it.
typedef struct {
    Decision decision;
    const char *trigger; // what made the advisor look: "lengths", "speeds" or "command"
    Placement placement; // with its shards assigned; the caller frees it
    Forecast before, after;
    Price price;
    double horizon; // the steps for which the gain is expected
} Advice;

// Seconds a step.
static inline double advice_saving(const Advice *advice) {
    return advice->before.step - advice->after.step;
}

// What a search rested on.
typedef struct {
    Lengths lengths;
    double corrections[ROLE_COUNT];
    uint64_t speeds; // a digest of the ranks'
} Conditions;

// All zeros is a new one. It stays valid while the workers and the job's constraints do.
typedef struct {
    int32_t steps;
    Lengths lengths; // a running mean
    Conditions searched;
    Advice best;          // by the last search; with no decision if that found the run's own placement
    int32_t steps_behind; // in a row, in which a clearly faster placement was known
    VECTOR(Placement) refused;
} Advisor;

void advisor_free(Advisor *advisor);

// Call it after each step, once the problem has that step's lengths and corrections. Staying is advised in
// the first step in which a faster placement is known, and after that there is no decision until a move.
Advice advisor_consider(Advisor *advisor, const Problem *problem, const Placement *current,
                        int32_t steps_left);
// The advised move was made, or it was refused and is not advised again.
void advisor_conclude(Advisor *advisor, bool moved);

// For new constraints: the placement that ends `steps` soonest, its price included. The current one stands if
// it still may, or else the plain one, unless another is clearly better; so it does if nothing seems to fit.
// `before` is left empty.
Advice advise_forced_move(const Problem *problem, const Placement *current, int32_t steps);
