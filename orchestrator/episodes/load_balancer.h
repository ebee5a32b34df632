// Shares rollout work among replicas by their measured speed, so that a slow one does not set the pace.
// Who samples an episode changes nothing in it.
#pragma once

#include <stdint.h>

// What a replica did between two calls of balancer_learn.
typedef struct {
    double seconds; // for which it had work
    int64_t tokens;
    int32_t longest; // the most tokens that one episode gained
} ReplicaWork;

typedef struct {
    int64_t episodes; // that it has been given, and has not returned
    double log_speed; // relative to the others
    double busy_since;
    ReplicaWork current, last;
} ReplicaLoad;

typedef struct {
    ReplicaLoad *replicas;
    int32_t count;
} LoadBalancer;

LoadBalancer balancer_create(int32_t replicas);
void balancer_free(LoadBalancer *balancer);

// The replica that would be done soonest with `episodes` more.
int32_t balancer_choose(const LoadBalancer *balancer, int32_t episodes);
void balancer_give(LoadBalancer *balancer, int32_t replica, int32_t episodes, double now);
// For each episode that comes back, with the tokens that it gained.
void balancer_return(LoadBalancer *balancer, int32_t replica, int32_t tokens, double now);
// Moves the speeds toward what was measured since the last call.
void balancer_learn(LoadBalancer *balancer, double now);
