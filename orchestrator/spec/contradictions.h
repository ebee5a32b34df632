// Settings that cannot hold together.
#pragma once

#include "orchestrator/spec/job.h"

typedef struct {
    const char *key; // whose line the message points at
    char reason[320];
} Contradiction;

// The first one. Its key is NULL if there is none.
Contradiction find_contradiction(const Job *job);
