// An environment worker: a child process that scores attempts, so that a reward which hangs or
// crashes costs one sample and not the job. A worker serves one thread.
#pragma once

#include "base/spawner.h"
#include "envs/rewards.h"

typedef struct EnvWorker EnvWorker;

typedef enum {
    ENV_SCORED,
    ENV_TIMED_OUT,
    ENV_CRASHED, // it died, broke the protocol, or gave a value that is not a finite number
} EnvOutcome;

// The rewards must have passed reward_create, as those of a loaded job have. They and the task are
// copied. Not being able to start a process is fatal.
EnvWorker *env_worker_start(Spawner *spawner, const RewardSpec *rewards, int32_t count, const TaskSpec *task);
void env_worker_stop(EnvWorker *worker);

// Waits at most `timeout` seconds for the reply, and fills `values` [count] with the unweighted rewards.
// Unless the outcome is ENV_SCORED they are all 0, and a fresh process has taken the worker's place.
EnvOutcome env_worker_score(EnvWorker *worker, const Attempt *attempt, double timeout, double *values);

pid_t env_worker_pid(const EnvWorker *worker);
