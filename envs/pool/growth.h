// Adds workers when calls queue up, since the samplers will end up waiting for those calls.
#pragma once

#include "envs/pool/service.h"

// What a look at a service finds.
typedef struct {
    int32_t size, most, cores;
    int32_t backlog;  // calls that wait for a worker
    int32_t sleepers; // workers that are in a call and use no core, nor do their children
    double room;      // for how many more of them there is memory
} Pressure;

// Work that computes gains nothing from more workers than cores. Work that only waits does.
int32_t growth_size(Pressure pressure);

// When growth_consider next has something to do.
double growth_deadline(const EnvService *service);
void growth_consider(EnvService *service, int32_t cores, double now);
