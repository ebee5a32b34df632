// The transfer plan: a pure function from two layouts and the topology to a list of copies.
#pragma once

#include "reshard/layout.h"

// The dtypes are equal, or `from` is fp32. A bucket bounds what a device packs or unpacks at a time.
TransferPlan *plan_create(const ParamTable *table, Placed from, Placed to, Topology topology,
                          size_t bucket_bytes);
void plan_free(TransferPlan *plan);
PlanTotals plan_totals(const TransferPlan *plan);
