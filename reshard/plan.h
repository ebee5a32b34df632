// The transfer plan: a pure function from two layouts and the topology to a list of copies.
#pragma once

#include "model/box.h"

// A layout on devices: member m is on devices[m], and no two members share one.
typedef struct {
    Mesh mesh;
    const int32_t *devices; // [tp × dp]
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

// The dtypes are equal, or `from` is fp32. A bucket bounds what a device packs or unpacks at a time.
TransferPlan *plan_create(const ParamTable *table, Placed from, Placed to, Topology topology,
                          size_t bucket_bytes);
void plan_free(TransferPlan *plan);
PlanTotals plan_totals(const TransferPlan *plan);
