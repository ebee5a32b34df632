// The least time that a role's work could take on its devices.
#pragma once

#include "orchestrator/planner/cost/pass_cost.h"

// At their peak rates, with nothing but GEMMs, attention, and the reading of weights, KV and
// optimizer state. A group's prompt counts once. It is NaN where a device's peaks are not known.
double floor_seconds(const Cluster *cluster, const Workload *work, Role role, const RoleProfile *profile,
                     Pool pool);

// The same for a whole model's passes on one device.
double floor_forward(const ModelConfig *config, DeviceKind kind, Peaks peaks, Volume volume);
double floor_decoding(const ModelConfig *config, DeviceKind kind, Peaks peaks, Volume volume);
