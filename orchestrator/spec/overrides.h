// Changes to a YAML document, as the command line gives them.
#pragma once

#include "orchestrator/spec/node.h"

// Applies "dotted.key=YAML value", making the maps that are missing on the way. In a list the key is an
// index, and the index after the last appends. `place` stands for the argument in errors.
bool node_override(Node *root, const char *argument, const char *place, Error *error);
