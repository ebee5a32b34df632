// Keys that earlier releases had. Every job.yaml that they stored holds them, and must still load.
#pragma once

#include "orchestrator/spec/node.h"

// Takes them out of a job's document. Returns their upgrade steps, which the caller frees, or NULL.
char *removed_keys_migrate(Node *root);
