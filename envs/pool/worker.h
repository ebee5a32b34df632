// One child process of a pool, and the calls that it has or that only it can take. It never waits.
#pragma once

#include "base/spawner.h"
#include "envs/pool/call.h"
#include "envs/pool/plan.h"
#include "envs/protocol/wire.h"

// An episode whose environment object lives in the worker.
typedef struct {
    int64_t episode, home;
} Resident;

typedef struct {
    const ServicePlan *plan;
    Spawner *spawner;
    Child child;
    Wire wire;
    double started_at;
    json_t *offer;    // its `ready` message, once that has come
    int32_t capacity; // for concurrent calls
    int64_t calls_sent;
    CallQueue waiting[LANES], running[LANES];
    CallQueue spoilt; // answered, but to be made again
    VECTOR(Resident) residents;
    bool is_retiring; // it takes only its residents' calls, and ends after them
    double paused_by; // when a pause of it was last seen, or 0
    double ends_by;   // once it has been told to end
} EnvWorker;

// Where workers put what they have to tell.
typedef struct {
    CallQueue finished;
    void (*progress)(void *context, const EnvCall *call, double seconds_left);
    void *context;
} WorkerNews;

// The plan must be as it was when the spawner started. NULL if no process can be started.
EnvWorker *env_worker_start(Spawner *spawner, const ServicePlan *plan, Error *error);
// Ends the process and all that it started, and returns its wait status. The calls are left as they are.
int env_worker_kill(EnvWorker *worker);
// Ends its input, and so asks it to end. The calls are left as they are.
void env_worker_dismiss(EnvWorker *worker, double now);
// For a dismissed worker: whether it has ended, or has had its time. Kill it then.
bool env_worker_has_ended(EnvWorker *worker, double now);
void env_worker_free(EnvWorker *worker);

bool env_worker_has_room(const EnvWorker *worker, Lane lane);
bool env_worker_is_idle(const EnvWorker *worker);
// Queues the call's frame, for wire_flush.
void env_worker_send(EnvWorker *worker, EnvCall *call, double now);
// Acts on the frames that the wire has read. False if they leave the worker of no more use.
bool env_worker_hear(EnvWorker *worker, WorkerNews *news, Error *error);
// Notes any pause in `paused_by`, and says whether it lasts.
bool env_worker_is_paused(EnvWorker *worker);

// When a call that it runs, or its start, is overdue.
double env_worker_call_deadline(const EnvWorker *worker, const EnvCall *call);
double env_worker_deadline(const EnvWorker *worker);
