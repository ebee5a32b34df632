// A live change of placement. Weights and optimizer state go from device to device, with no disk.
// All ranks call these together, and get the same result. A refusal changes nothing.
#pragma once

#include "orchestrator/worker/rank_state.h"

// Whether move_to would accept the placement.
bool move_try(const RankState *rank_state, const Placement *target, Error *error);
// On success the samplers hold the trainer's weights, and a rank with no role has closed its device.
bool move_to(RankState *rank_state, const Placement *target, int64_t *sent_bytes, Error *error);
