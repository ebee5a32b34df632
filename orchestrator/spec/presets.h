// An algorithm's name stands for defaults of other settings, and for nothing else.
#pragma once

#include "orchestrator/spec/node.h"

extern const char *const algorithm_names[]; // in the order of AlgorithmName; NULL ends it

// Adds the values that the job's algorithm implies, where the job gives none. Whatever is wrong with
// the document is left for the reader of settings to refuse.
void presets_apply(Node *root);
