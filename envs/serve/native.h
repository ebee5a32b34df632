// The worker for built-in rewards and tools, and for plug-ins.
#pragma once

#include "envs/pool/plan.h"
#include "envs/protocol/wire.h"

// From after `setup` until the stream ends. False if it cannot start.
bool serve_native(Wire *wire, const ServicePlan *plan, Error *error);
