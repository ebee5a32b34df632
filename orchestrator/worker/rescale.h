// A rank's part in a rescale, or in any other live change of placement. No disk is involved:
//
//   1. Plan the new roles' memory, and refuse if it does not fit.
//   2. Allocate it beside the old, or else first copy the state to the host and free the old.
//   3. Transfer master weights, moments and frozen weights to their new owners (state_transfer.h).
//   4. Free the old roles, rebuild the trainers' weights from the masters, and sync the samplers.
//
// All ranks call these together, and get the same result. A refusal changes nothing. The controller's part is
// in controller/placing/.
#pragma once

#include "orchestrator/worker/rank_state.h"

// Whether rescale_to would accept the placement.
bool rescale_check(const RankState *rank_state, const Placement *target, Error *error);
// On success a rank with no role has closed its device.
bool rescale_to(RankState *rank_state, const Placement *target, int64_t *sent_bytes, Error *error);
