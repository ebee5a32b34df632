// Copies of a placement, in memory and for a message.
#pragma once

#include "orchestrator/spec/placement.h"

Placement placement_clone(const Placement *placement);
bool placement_equal(const Placement *a, const Placement *b);

// Appends bytes that only the same build can read.
void placement_pack(const Placement *placement, Buffer *out);
Placement placement_unpack(const void *bytes, size_t size);
