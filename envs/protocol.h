// What a rank and an environment worker say to each other, one map in each frame. The rank speaks first,
// and each message has one reply. Keys that a reader does not know are ignored.
//
//   {type: "setup", version: 1, task: {name, length}, rewards: [{type, strict, pattern}]}
//       {type: "ready"}
//   {type: "score", prompt: bytes, completion: bytes, answer: bytes, completion_ids: [integer]}
//       {type: "scores", values: [one finite number for each reward]}
//
// Each reader is false unless the map is its message, whole and well typed.
#pragma once

#include "base/buffer.h"
#include "envs/rewards.h"

#include <msgpack.h>

typedef struct {
    TaskSpec task;
    RewardSpec *rewards; // [count], without names or weights
    int32_t count;
} EnvSetup;

void protocol_write_setup(Buffer *out, const RewardSpec *rewards, int32_t count, const TaskSpec *task);
// Also after a failure, the setup is for env_setup_free.
bool protocol_read_setup(const msgpack_object *map, EnvSetup *setup);
void env_setup_free(EnvSetup *setup);

void protocol_write_ready(Buffer *out);
bool protocol_read_ready(const msgpack_object *map);

void protocol_write_score(Buffer *out, const Attempt *attempt);
// The attempt points into the map, and into `*ids`, which is resized to fit and stays the caller's.
bool protocol_read_score(const msgpack_object *map, Attempt *attempt, int32_t **ids);

void protocol_write_scores(Buffer *out, const double *values, int32_t count);
bool protocol_read_scores(const msgpack_object *map, double *values, int32_t count);
