// Finds the hosts on which nothing can be launched any more.
#pragma once

#include "orchestrator/spec/hosts.h"

// Starts this program on each host, as a job would. Returns an object whose keys are the names of those
// where that failed, or took longer than `patience` seconds. The caller releases it.
json_t *host_probe(const HostList *hosts, double patience);
