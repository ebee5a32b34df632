// The seconds that each role's share of a step takes.
#pragma once

#include "orchestrator/planner/cost/training.h"

// The factor by which a run has found the role slower than the model says.
double role_correction(const Problem *problem, Role role, Mesh mesh);
// With that correction.
double phase_seconds(const Problem *problem, Role role, Pool pool, MemoryUse use);
// Of the policy's weights on their way to the sampler.
double sync_seconds(const Problem *problem, Pool policy, Pool sampler);

// What one replica takes to sample so many tokens, with no correction, if none of its ranks is slow.
double replica_seconds(const Problem *problem, Pool sampler, int32_t replica, double tokens, double longest);
// The workload's env_seconds for which a step would `wait` for rewards after `sampling` so long.
double env_seconds_behind(const Workload *work, double sampling, double wait);

// The sequences that the busiest replica of a sampler would like to run at once.
double sampler_sequences(const Problem *problem, Pool pool);
// With each group's prompt counted once.
double workload_tokens(const Workload *work);
