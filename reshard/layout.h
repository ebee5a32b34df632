// What a transfer plan is made from, and what it comes to.
#pragma once

#include "model/box.h"

// A layout on devices: member m is on devices[m], and no two members share one.
typedef struct {
    Mesh mesh;
    const int32_t *devices; // [members]
    Dtype dtype;
} Placed;

typedef struct {
    int32_t devices;
    const int32_t *hosts; // [devices] equal for devices on one host
} Topology;

typedef struct TransferPlan TransferPlan;

typedef struct {
    int64_t sent_bytes;  // between devices
    int64_t least_bytes; // that any plan must send: what destinations lack
    int64_t local_bytes; // within a device
} PlanTotals;
