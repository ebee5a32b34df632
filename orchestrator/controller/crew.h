// The controller's view of the ranks: who owes an answer, and whether they are getting anywhere.
#pragma once

#include "orchestrator/messages.h"
#include "orchestrator/outline.h"

typedef struct {
    int32_t owed;
    int64_t progress;
    double progressed_at, heard_at;
    char phase[32];
} Party;

typedef struct {
    Link *link;
    const Outline *outline;
    const Placement *placement;
    int32_t ranks;
    double time_limit;             // without progress
    Party *workers, *environments; // [ranks]
    double reward_time_limit;
    int64_t owed;
    double next_check;
} Crew;

Crew crew_create(Link *link, const Job *job, const Outline *outline, const Placement *placement,
                 int32_t ranks);
// Tells everyone to quit.
void crew_dismiss(Crew *crew);

void crew_ask(Crew *crew, Address to, const Message *request);
// Asks each shard of one of a role's replicas.
void crew_ask_replica(Crew *crew, Role role, int32_t replica, const Message *request);

static inline int32_t crew_replicas(const Crew *crew, Role role) {
    return crew->placement->pools[role].layout.dp;
}

// Spreads work over the environment workers by its number.
Address crew_environment(const Crew *crew, int64_t number);

// Waits for the next message, which the caller frees. Returns false once no answer is owed. A party
// that owes one and makes no progress within the time limit ends the job.
bool crew_next(Crew *crew, Message *message);

// Each asks those workers, waits for all, and returns the numbers of the first trainer's answer.
Message crew_call_trainers(Crew *crew, const Message *request);
Message crew_call_workers(Crew *crew, const Message *request);

static inline double crew_now(const Crew *crew) {
    return crew->link->now(crew->link);
}
