// The user's commands to a running job. Each is a JSON object in a MESSAGE_COMMAND:
//
//   {command: "status"}
//   {command: "checkpoint"}
//   {command: "stop", reason}
//   {command: "rescale", workers, rollout_tp, trainer_tp, trainer_cp, shard_weights, env_workers, dry_run,
//    hosts, can_relaunch}
//
// The answer is {ok: true, step, ...} or {ok: false, error}, and comes once the work is done: at once
// for the status, and between two steps for the others.
#pragma once

#include "orchestrator/controller/placing/placing.h"

typedef struct {
    int64_t tag;
    json_t *request;
} PendingCommand;

// It must not move.
typedef struct {
    Run *run;
    Checkpointer *checkpointer;
    Placing *placing;
    VECTOR(PendingCommand) pending; // until the step's end
} Commands;

void commands_open(Commands *commands, Run *run, Checkpointer *checkpointer, Placing *placing);
// Between steps. False if the job is to stop.
bool commands_run(Commands *commands);
// Answers those that came too late.
void commands_close(Commands *commands);
