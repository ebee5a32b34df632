// The simulated ranks of one launch. Each takes its requests in order, as a real worker does, and a request
// that needs a collective begins only once every member has come to it. So requests in an order that would
// hang real ranks hang these too.
#pragma once

#include "orchestrator/spec/placement.h"
#include "tests/simulator/ledger.h"
#include "tests/simulator/network.h"
#include "text/tokenizer.h"

typedef struct Fleet Fleet;
typedef struct SimSampler SimSampler;

enum { MOST_RANKS = 8 };

typedef uint32_t RankSet;

typedef struct {
    Fleet *fleet;
    int32_t number;
    Link *link, *environments, *writer;
    int32_t assembling; // the step whose files its writer is to assemble, or -1
    bool fails_to_assemble;
    VECTOR(Message) requests;
    RankSet partners;    // in the request that it is busy with, or 0
    SimSampler *sampler; // while it samples
    double slowness, frozen_until;
    int64_t progress;
    int32_t sampler_version; // -1 while its weights are half updated
    struct {
        bool is_open;     // from its first MESSAGE_TRAIN to its MESSAGE_UPDATE
        bool is_reducing; // after the one that was called its last
        Role role;
    } gradient;
    int32_t quit_status; // -1 until it is told
} SimRank;

// It must not move.
struct Fleet {
    const Job *job;
    const Tokenizer *tokenizer;
    Ledger *ledger;
    Network network;
    Dice dice;
    Placement placement;
    SimRank ranks[MOST_RANKS];
    int32_t count, micro_tokens;
    bool is_calm; // nothing is refused or fails

    int32_t version;
    uint64_t weights, gradient;
    bool share_failed; // in the last save
};

// Set the fields up to `is_calm` first, but for `ranks`.
void fleet_start(Fleet *fleet, int32_t version, uint64_t weights);
// Every rank must have been told to quit, with nothing left undone. Returns the status.
int fleet_finish(Fleet *fleet);

// For the parts of the simulator.
// Those who compute the micro-batch of a rank's next request: its replica or, to train on a long one, its
// team.
RankSet fleet_sharers(const SimRank *rank);
// Whether all are awake, and have the same request next.
bool fleet_agrees(const Fleet *fleet, RankSet ranks);
// Takes that request from all. The caller frees it.
Message fleet_take(Fleet *fleet, RankSet ranks);
// How long they take together for work of about so many seconds.
double fleet_work(Fleet *fleet, RankSet ranks, double seconds);
// They are free for their next requests.
void fleet_release(Fleet *fleet, RankSet ranks);

#define FOR_RANKS(rank, fleet, set)                                                                          \
    for (__typeof__ (&(fleet)->ranks[0])(rank) = (fleet)->ranks; (rank) < (fleet)->ranks + (fleet)->count;   \
         (rank)++)                                                                                           \
        if ((set) >> (rank)->number & 1)

static inline int32_t first_rank(RankSet ranks) {
    return __builtin_ctz(ranks);
}
