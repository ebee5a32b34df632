// A rank's environment workers: child processes that run rewards and tools, so that code which hangs or
// crashes costs one call and not the job. One thread at a time may use a pool.
#pragma once

#include "envs/catalog.h"
#include "envs/pool/call_batch.h"
#include "envs/spec.h"

typedef struct EnvPool EnvPool;

// Counts of workers are for each kind that the job needs.
typedef struct {
    int32_t workers;
    int32_t most; // to which they grow when calls wait
    int32_t cores;
} PoolSize;

// It forks, so call it before MPI_Init and before any other thread exists. Workers see what the spec points
// to as it is now, and that must outlive the pool.
EnvPool *env_pool_create(const EnvSpec *spec);
// Lets the workers end, within a bound, and drops the batches that are left.
void env_pool_free(EnvPool *pool);

// Starts the workers and waits until all have loaded their code. Free the catalog after a failure too.
bool env_pool_start(EnvPool *pool, PoolSize size, PoolListener listener, Catalog *catalog, Error *error);
// Workers that are too many finish what they have. It ends growth.
void env_pool_resize(EnvPool *pool, int32_t workers);

// Takes over the bytes of a batch of calls. It gets one answer, whatever goes wrong, unless it only closes
// environments.
void env_pool_submit(EnvPool *pool, Ticket ticket, Buffer *bytes);
// Waits until something happens, `wake` can be read (-1 is none) or the deadline passes, and acts on it.
// It may return sooner. A kind of worker that cannot be started again is fatal.
void env_pool_work(EnvPool *pool, int wake, double deadline);
// The batches of calls that have yet to get their answer.
int32_t env_pool_owed(const EnvPool *pool);
