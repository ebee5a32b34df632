// Takes one source's prompts through sampling and rewards. Groups leave in the order of their prompts,
// so the order in which episodes arrive changes nothing.
#pragma once

#include "orchestrator/data/prefetch.h"
#include "orchestrator/episodes/episode_batch.h"
#include "orchestrator/episodes/load_balancer.h"
#include "orchestrator/episodes/turns.h"
#include "orchestrator/rpc/workers.h"

typedef struct {
    int32_t prompts; // to collect
    int32_t ahead;   // further prompts to work on meanwhile, for later batches
    int32_t version; // of the samplers' weights
    // A group whose rewards are all equal is passed over, if it is among the first `droppable`.
    int64_t droppable;
} BatchRequest;

// It must not move.
typedef struct {
    Workers *workers;
    const Prompts *source;
    Channel channel;
    int32_t group;
    Role role;                    // that samples: for the gate, the teacher
    int64_t position;             // of the first prompt that has not been collected
    VECTOR(PromptGroup *) groups; // from that position on
    int32_t kept;                 // those of them that are not dropped
    Prefetch *prefetch;           // of the prompts after them, or NULL
    BatchRequest request;
    int32_t rescales; // of the workers, when its replicas were counted
    LoadBalancer balancer;
    Turns turns;
    bool *is_held; // [replicas] it gets no work
    int64_t preemptions;
} Collector;

void collector_open(Collector *collector, Workers *workers, const Prompts *source, Channel channel,
                    int32_t group);
// Waits until nobody owes it anything, and gives up the groups that are left.
void collector_close(Collector *collector);

// Work on the prompts ahead goes on after it returns, until a recall.
EpisodeBatch collector_collect(Collector *collector, BatchRequest request);
// The same in two halves. The first returns the batch's episodes [prompts, group], in an array that the
// caller frees. They have all their tokens, but maybe no rewards yet, and stay in place until the second.
Episode **collector_sample(Collector *collector, BatchRequest request);
EpisodeBatch collector_finish(Collector *collector);

// These take unfinished episodes back, to go on in the next batch: from the replicas whose ranks
// have another role too, or from all.
void collector_recall_shared(Collector *collector);
void collector_recall(Collector *collector);

// After a recall: counts the replicas again if the placement has changed. Each batch begins with it.
void collector_follow_placement(Collector *collector);
