// The least time that a role's work could take on its devices.
#pragma once

#include "reshard/planner/problem.h"

// At their peak rates, with nothing but matrix products, attention, and the reading of weights, keys and
// optimizer state. A group's prompt counts once. It is NaN where a device's peaks are not known.
double floor_seconds(const Cluster *cluster, const Workload *work, const Part *part, Team team);
