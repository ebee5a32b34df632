// What it takes to bring the roles' state to a new placement.
#pragma once

#include "reshard/transition/holdings.h"

typedef struct {
    double seconds, sent_bytes;
    double host_seconds; // to park state in host memory, and to fetch it back
    bool through_host;
} TransferCost;

// A rank `parks` [ranks] if its old and its new memory do not fit side by side.
TransferCost transfer_cost(const Transition *transition, const Placement *to, const bool *parks);
