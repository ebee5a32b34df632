// The controller's view of the ranks: who owes an answer, and whether they are getting anywhere.
#pragma once

#include "envs/pool/call_batch.h"
#include "orchestrator/data/job_sizes.h"
#include "orchestrator/rpc/messages.h"

// A worker, or a rank's environments, as the controller last knew it.
typedef struct {
    int32_t owed; // replies
    int64_t progress;
    double progressed_at, heard_at;
    char phase[PHASE_BYTES];
    bool is_writing; // a checkpoint: it owes a MESSAGE_SAVED too
    GpuReading gpu;  // from its last heartbeat
    PoolReport pool; // of environments, since the last step
} Peer;

// For messages that may come at any time. `hear` returns false if the message is another listener's.
// It may send, but it must not wait.
typedef struct {
    MessageKind kind;
    bool (*hear)(void *context, Message *message);
    void *context;
} Listener;

typedef struct {
    Link *link;
    const JobSizes *sizes;
    const Placement *placement;
    int32_t rescales; // how often that has changed
    int32_t ranks;
    double time_limit;            // without progress
    Peer *workers, *environments; // [ranks]
    int32_t env_workers;          // before any growth
    int64_t awaited;              // answers to workers_ask
    double next_check;
    double worked_at; // when any worker's progress counter last moved
    VECTOR(Listener) listeners;
} Workers;

Workers workers_create(Link *link, const Job *job, const JobSizes *sizes, const Placement *placement,
                       int32_t ranks);
// Tells everyone to quit with this exit status.
void workers_dismiss(Workers *workers, int status);

void workers_listen(Workers *workers, Listener listener);
// For a request whose `answers` go to listeners. The party is watched until it has sent them all.
void workers_post(Workers *workers, Address to, const Message *request, int32_t answers);
// The same to each shard of a replica of the request's role. Shard 0 sends the answers.
void workers_post_replica(Workers *workers, int32_t replica, const Message *request, int32_t answers);
// Waits for one message, or for a second, and hands it to its listener. No workers_ask may be open.
void workers_pump(Workers *workers);

// For a request whose answer workers_next returns.
void workers_ask(Workers *workers, Address to, const Message *request);
// These ask each shard of a replica of the request's role, all of that role's ranks, and the first ranks.
void workers_ask_replica(Workers *workers, int32_t replica, const Message *request);
void workers_ask_role(Workers *workers, const Message *request);
void workers_ask_ranks(Workers *workers, int32_t count, const Message *request);

static inline Address workers_shard(const Workers *workers, Role role, int32_t replica, int32_t shard) {
    const Pool *pool = &workers->placement->pools[role];
    return (Address){PARTY_WORKER, pool->ranks[replica * mesh_shards(pool->mesh) + shard]};
}

static inline int32_t workers_replicas(const Workers *workers, Role role) {
    return workers->placement->pools[role].mesh.dp;
}

// Spreads work over the environment workers by its number.
Address workers_environment(const Workers *workers, int64_t number);
// From now on there are so many, and no more. Calls and episodes that are under way are not disturbed.
void workers_resize_environments(Workers *workers, int32_t count);

// Waits for the next answer to workers_ask, which the caller frees, and serves the listeners meanwhile.
// Returns false once none is left. A party that owes anything and makes no progress within the time
// limit ends the job.
bool workers_next(Workers *workers, Message *message);

// Waits for all answers, and returns the first trainer's without its payload. If any has failed, so has that,
// and `error` says why. It may be NULL where the requests cannot fail.
Message workers_wait(Workers *workers, Error *error);

static inline double workers_now(const Workers *workers) {
    return workers->link->now(workers->link);
}
