// Shares rollout work among replicas by their measured speed, so that a slow one does not set the pace.
// Who samples an episode changes nothing in it.
#pragma once

#include <stdint.h>

// What a replica did between two calls of pace_learn.
typedef struct {
    double seconds; // for which it had work
    int64_t tokens;
    int32_t longest; // the most tokens that one episode gained
} Stint;

typedef struct {
    int64_t episodes; // that it has been given, and has not returned
    double log_speed; // relative to the others
    double busy_since;
    Stint current, last;
} ReplicaPace;

typedef struct {
    ReplicaPace *replicas;
    int32_t count;
} Pace;

Pace pace_create(int32_t replicas);
void pace_free(Pace *pace);

// The replica that would be done soonest with `episodes` more.
int32_t pace_choose(const Pace *pace, int32_t episodes);
void pace_give(Pace *pace, int32_t replica, int32_t episodes, double now);
// For each episode that comes back, with the tokens that it gained.
void pace_return(Pace *pace, int32_t replica, int32_t tokens, double now);
// Moves the speeds toward what was measured since the last call.
void pace_learn(Pace *pace, double now);
