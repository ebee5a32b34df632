// `baton rescale`: turns what the user asks for into a live move, or into a stop for a relaunch.
#pragma once

#include "orchestrator/controller/placing/placing.h"

// The reply gets `placement`, and `overrides`: the job's keys, with the values that now hold, which a later
// launch needs to keep the change. A relaunch also gives those as `relaunch`, and a live move gives
// `seconds` and `sent_bytes`. There may be a `warning`, and the planner's figures: see replanning_describe.
bool rescaling_obey(Placing *placing, const json_t *command, json_t *reply, Error *error);
