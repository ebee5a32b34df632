// The machines of a job, as in "node1:8,node2:8".
#pragma once

#include "base/memory.h"
#include "orchestrator/spec/job.h"

typedef struct {
    char name[256];
    int32_t slots; // the ranks that it takes, or JOB_AUTO
} Host;

typedef VECTOR(Host) HostList;

// Each appends to `hosts`, whose items the caller frees, also after a failure.
bool hosts_parse(HostList *hosts, const char *text, Error *error);
bool hosts_of_job(HostList *hosts, const Job *job, Error *error);

// Refuses more ranks than the hosts take. There is no bound without hosts, or if one names no count.
bool hosts_check_room(const HostList *hosts, int32_t ranks, Error *error);
