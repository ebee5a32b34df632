// A rank's pool of environment workers, which serves the controller's batches of calls from a thread of its
// own.
#pragma once

#include "comm/world.h"
#include "envs/pool/pool.h"
#include "orchestrator/spec/job.h"
#include "text/tokenizer.h"

typedef struct Environments Environments;

// It points into the job.
EnvSpec environments_spec(const Job *job);
// One rank's share of the job's workers.
PoolSize environments_size(const JobEnv *env, const World *world, int32_t cores);

// It forks, so call it before MPI_Init and before any other thread exists. The job must outlive it.
Environments *environments_create(const Job *job);
// Starts this rank's workers, and waits until they have loaded the job's rewards and tools.
bool environments_load(Environments *environments, const World *world, Catalog *catalog, Error *error);
void environments_serve(Environments *environments, const Tokenizer *tokenizer, Link *link);
// Returns once the link has brought MESSAGE_QUIT.
void environments_join(Environments *environments);
// NULL is fine.
void environments_free(Environments *environments);
