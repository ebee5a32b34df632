// Builds the tree from libyaml's events. yaml_parser_load would not do: it has no limit on nesting, for which
// its time is quadratic, and it cannot tell `!!str 1` from `1`.
#pragma once

#include "orchestrator/spec/node.h"

enum { NODE_MAX_FILE_BYTES = 1 << 20, NODE_MAX_DEPTH = 32, NODE_MAX_COUNT = 20000 };

// Both give NULL on failure, and a null scalar for an empty document. Aliases become copies.
Node *node_read_file(const char *path, Error *error);
Node *node_read_text(const char *text, const char *place, Error *error);
