// Finds out what devices the ranks have.
#pragma once

#include "orchestrator/spec/placement.h"
#include "reshard/cluster.h"

#include <sched.h>

// What one rank finds. It holds no pointers, so that ranks can exchange it.
typedef struct {
    bool has_device;
    DeviceType type; // with all the free memory of the device or the host; a CPU's rates are one thread's
    bool is_guessed; // a calibration would tell more
    int32_t host;    // as the lowest rank on it
    int32_t gpus;    // on its host, that any rank can see
    cpu_set_t cores;
    double quota;       // of the cores' time
    double host_memory; // that is free
} Survey;

typedef enum { CALIBRATE_NEVER, CALIBRATE_IF_GUESSED, CALIBRATE_ALWAYS } CalibrationPolicy;

// Opens the device for a moment. Its rates come from the cache, or else the catalogue, unless the policy
// has them measured. Where it cannot be opened, the survey has no device.
Survey survey_device(DeviceRequest request, CalibrationPolicy policy);
// Of a device that is open already. It asks nothing of it, so it knows no memory.
Survey survey_by_name(const Device *device);
// Of this process, with no device.
Survey survey_host(void);

// The ranks as they would be under a placement, which decides how they share devices and cores. A rank
// that has no device yet is taken to have one like the trainer's. Rank 0 must have one.
Cluster survey_cluster(const Survey *surveys, int32_t ranks, const Job *job, const Placement *placement);
