// The workers of one kind: it keeps up their number, and gives them the calls that wait.
#pragma once

#include "envs/pool/worker.h"

typedef struct {
    const ServicePlan *plan;
    Spawner *spawner;
    WorkerNews *news;
    VECTOR(EnvWorker *) workers;
    VECTOR(EnvWorker *) leaving; // dismissed, and not yet ended
    CallQueue waiting[LANES];    // for any worker
    int32_t size;                // how many workers there should be
    int32_t most;                // to which that may grow
    double next_growth;
    bool has_started;      // a worker of it has been ready, so its code loads
    int32_t replaced;      // since the last report
    int32_t failed_starts; // in a row
    Error start_error;     // of the last of them
    double lacking_since;  // since when every start has been cut short from outside, or 0
} EnvService;

// Starts and retires workers until they are `size`, and sends them what they have room for.
void service_advance(EnvService *service, double now);
// For a worker whose socket has something to read, or has closed. The worker may be gone afterwards.
void service_hear(EnvService *service, EnvWorker *worker);
// Ends the workers that are overdue.
void service_expire(EnvService *service, double now);
double service_deadline(const EnvService *service);
// Asks all workers to end, and forgets their calls.
void service_dismiss(EnvService *service, double now);
// Waits until those have ended, or have had their time.
void service_free(EnvService *service);

int32_t service_count_ready(const EnvService *service);

// Finds the worker for an episode's environment object, from now until service_release. NULL if there is
// none.
EnvWorker *service_house(EnvService *service, Resident resident);
// NULL if the episode's worker has died.
EnvWorker *service_host_of(const EnvService *service, int64_t episode);
void service_release(EnvWorker *host, int64_t episode);
