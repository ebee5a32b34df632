// The controller's view of the ranks: who owes an answer, and whether they are getting anywhere.
#pragma once

#include "envs/pool/errand.h"
#include "kernels/gpu_gauge.h"
#include "orchestrator/data/outline.h"
#include "orchestrator/rpc/messages.h"

typedef struct {
    int32_t owed;
    int64_t progress;
    double progressed_at, heard_at;
    char phase[32];
    bool is_writing; // a checkpoint: it owes a MESSAGE_SAVED too
    GpuReading gpu;  // from its last pulse
    PoolReport pool; // of environments, since the last step
} Party;

// For messages that may come at any time. `hear` returns false if the message is another listener's.
// It may send, but it must not wait.
typedef struct {
    MessageKind kind;
    bool (*hear)(void *context, Message *message);
    void *context;
} Listener;

typedef struct {
    Link *link;
    const Outline *outline;
    const Placement *placement;
    int32_t ranks;
    double time_limit;             // without progress
    Party *workers, *environments; // [ranks]
    int32_t env_workers;           // before any growth
    int64_t awaited;               // answers to crew_ask
    double next_check;
    double worked_at; // when any worker's progress counter last moved
    VECTOR(Listener) listeners;
} Crew;

Crew crew_create(Link *link, const Job *job, const Outline *outline, const Placement *placement,
                 int32_t ranks);
// Tells everyone to quit with this exit status.
void crew_dismiss(Crew *crew, int status);

void crew_listen(Crew *crew, Listener listener);
// For a request whose `answers` go to listeners. The party is watched until it has sent them all.
void crew_post(Crew *crew, Address to, const Message *request, int32_t answers);
// Waits for one message, or for a second, and hands it to its listener. No crew_ask may be open.
void crew_pump(Crew *crew);

// For a request whose answer crew_next returns.
void crew_ask(Crew *crew, Address to, const Message *request);
// Asks each shard of one of a role's replicas.
void crew_ask_replica(Crew *crew, Role role, int32_t replica, const Message *request);

static inline Address crew_shard(const Crew *crew, Role role, int32_t replica, int32_t shard) {
    const Pool *pool = &crew->placement->pools[role];
    return (Address){PARTY_WORKER, pool->ranks[replica * mesh_shards(pool->mesh) + shard]};
}

static inline int32_t crew_replicas(const Crew *crew, Role role) {
    return crew->placement->pools[role].mesh.dp;
}

// Spreads work over the environment workers by its number.
Address crew_environment(const Crew *crew, int64_t number);
// From now on there are so many, and no more. Calls and episodes that are under way are not disturbed.
void crew_resize_environments(Crew *crew, int32_t workers);

// Waits for the next answer to crew_ask, which the caller frees, and serves the listeners meanwhile.
// Returns false once none is left. A party that owes anything and makes no progress within the time
// limit ends the job.
bool crew_next(Crew *crew, Message *message);

// Each asks those workers, waits for all, and returns the numbers of the first trainer's answer.
Message crew_call_trainers(Crew *crew, const Message *request);
Message crew_call_workers(Crew *crew, const Message *request);

static inline double crew_now(const Crew *crew) {
    return crew->link->now(crew->link);
}
