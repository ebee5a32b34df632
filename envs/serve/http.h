// The worker for rewards over HTTP. It keeps many requests under way, and tries again those that may yet
// work.
#pragma once

#include "envs/pool/plan.h"
#include "envs/protocol/wire.h"

// From after `setup` until the stream ends. False if it cannot start.
bool serve_http(Wire *wire, const ServicePlan *plan, Error *error);
