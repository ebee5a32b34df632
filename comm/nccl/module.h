// The NCCL transport's entry point. It lies in the CUDA module, which makes no MPI call.
#pragma once

#include "comm/group.h"

typedef struct {
    Device *device;
    Group *host;          // the same members on host memory; the new group takes it over
    const int32_t *ranks; // [host->size]
    const char *host_name;
    bool job_has_one_host;
    double time_limit;
} NcclRequest;

// It makes no call to NCCL until the group is connected.
__attribute__((visibility("default"))) Group *nccl_group_open(const NcclRequest *request);
