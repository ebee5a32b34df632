// The user's commands to a running job. Each is a JSON object in a MESSAGE_COMMAND:
//
//   {command: "status"}
//   {command: "checkpoint"}
//   {command: "stop", reason}
//   {command: "rescale", workers, rollout_tp, trainer_tp, env_workers, dry_run, hosts, can_relaunch}
//
// The answer is {ok: true, step, ...} or {ok: false, error}, and comes once the work is done: at once
// for the status, and between two steps for the others.
#pragma once

#include "orchestrator/controller/state.h"

void orders_listen(Controller *controller);
// Between steps. False if the job is to stop.
bool orders_carry_out(Controller *controller);
// Answers those that came too late.
void orders_close(Controller *controller);
