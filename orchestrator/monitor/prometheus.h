// A run's newest metrics in Prometheus's text format.
#pragma once

#include "orchestrator/monitor/run_view.h"

#define PROMETHEUS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

void prometheus_describe(const RunView *run, Buffer *out);
