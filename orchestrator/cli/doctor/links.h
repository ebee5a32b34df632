// Measures the links within and between hosts, and keeps the figures for the planner.
#pragma once

#include "orchestrator/cli/doctor/checks.h"

// `hosts` is a list as in "node1:8,node2:8", or NULL for this host alone.
Health check_links(Finding *finding, const char *hosts);
// `baton doctor --links`: it becomes mpirun, unless it is one of a launch's ranks. Returns the exit status.
int links_measure(const char *hosts);
