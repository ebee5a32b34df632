// Times exchanges between the ranks of a world, through the groups that a job would use.
#pragma once

#include "comm/world.h"
#include "reshard/cluster.h"

// Collective. `hosts` has each rank's, as the lowest rank on it. Every member of a group exchanges with every
// other, and all groups do so at once: first those within a host, and then those of one rank from each host.
// All ranks get the slowest figures that any of them saw.
bool link_probe(Wires *wires, World *world, Device *device, const int32_t *hosts, Error *error);
