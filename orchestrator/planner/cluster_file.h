// Cluster descriptions in YAML: see docs/planner.md.
#pragma once

#include "reshard/cluster.h"

// Ranks go to the hosts in the file's order. After a failure there is nothing to free.
bool cluster_read(Cluster *cluster, const char *path, Error *error);
