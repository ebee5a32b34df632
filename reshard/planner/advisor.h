// Decides, step by step, whether a run should move.
//
// A move is admitted when its price, divided by what it saves a step, is at most half the steps for which
// the saving is expected to last. The other half pays for the way back, so the run does not flap.
#pragma once

#include "reshard/planner/corrections.h"
#include "reshard/planner/price.h"
#include "reshard/planner/recent.h"

typedef enum { VERDICT_NONE, VERDICT_MOVE, VERDICT_STAY } MoveVerdict;

// A move, with the figures that speak for it and against it.
typedef struct {
    MoveVerdict scores;
    const char *trigger; // what made the advisor look: "lengths", "speeds", "memory" or "pool"
    Lineup lineup;       // with its shards assigned; the caller frees it
    Forecast before, after;
    Price price;
    double saving;  // a step, with corrections_hope if the move is unasked
    double horizon; // in steps
} Advice;

// A lineup that a search has proposed.
typedef struct {
    Lineup lineup;
    double step;
    double lead;        // the seconds that it would have saved,
    double lead_of;     // out of so many,
    int32_t lead_steps; // since it was last behind on the whole
    bool is_priced, is_refused;
    Price price;
} Rival;

// What a search rested on.
typedef struct {
    Lengths lengths;
    double corrections[MAX_PARTS];
    uint64_t speeds; // a digest of the ranks'
} Conditions;

enum { SPELLS_REMEMBERED = 8, SEARCHES_REMEMBERED = 4 };

// All zeros is a new one. It stays valid while the workers and the job's constraints do.
typedef struct {
    VECTOR(Rival) rivals; // the run's own lineup is the first
    size_t favourite;
    int32_t spell, past_spells[SPELLS_REMEMBERED]; // steps for which one lineup was the fastest
    bool has_declined;                             // in this spell
    Recent recent;                                 // since a rank's speed last changed

    // At the last searches: for one step's lengths, and for the mix of the recent ones.
    const char *trigger;
    Conditions searched, searched_mix;
    bool lacked_memory;
    int32_t steps_since_mix;

    Conditions
        known[SEARCHES_REMEMBERED]; // for which the best lineups are among the rivals; the latest first
} Advisor;

void advisor_free(Advisor *advisor);

// Call it after each step, once the problem has that step's lengths and corrections. Staying is advised
// once a spell, and otherwise there is no scores.
Advice advisor_consider(Advisor *advisor, const Problem *problem, const Lineup *current, bool lacks_memory,
                        int32_t steps_left);
// The advised move was made, or it was refused and is not advised again.
void advisor_conclude(Advisor *advisor, const Advice *advice, bool moved);

// For new constraints: the lineup that ends `steps` soonest, its price included. The current one stands if
// it still may, or else `usual`, unless another is clearly better; so it does if nothing seems to fit.
// `before` is left empty.
Advice advise_forced_move(const Problem *problem, const Lineup *current, const Lineup *usual, int32_t steps);
