// The ranks of a job, and the links and groups between them. An error of MPI is fatal.
#pragma once

#include "comm/group.h"
#include "comm/link.h"

// The transport's own state follows this struct.
typedef struct {
    int32_t rank, size;
    int32_t local_rank, local_size; // among the ranks on this host
    char host[256];
} World;

// Whether mpirun or srun started this process. It makes no MPI call.
bool world_is_launched(void);

// Unless told otherwise, mpirun pins a rank to one core or socket. This undoes that, and leaves a
// binding that the user asked for. Call it before any thread or child starts, since they inherit it.
void world_unbind(void);

// The name and version of the MPI library. It needs no open world.
void world_describe_library(char *text, size_t size);

// Once in a process. It also gives fatal() the rank.
World *world_open(void);
// Delivers the letters that were sent, and sleeps until all ranks have come. Groups must be closed,
// and no other thread may still use a link.
void world_close(World *world);

// This rank's fair share of the cores that it may use, and at least 1, when the ranks below `workers`
// compute and the rest sleep.
int world_core_share(const World *world, int32_t workers);

// All ranks call these three, in the same order and from one thread at a time. They sleep with no time
// limit, since a rank may be busy with a download.
//
// False on every rank if `ok` is false on any; `error` then holds the lowest such rank's message.
bool world_agree(World *world, bool ok, Error *error);
// Gives each rank all ranks' `bytes`, in rank order.
void world_share(World *world, void *all, const void *mine, size_t bytes);
// Gives every rank the `value` of one.
void world_broadcast(World *world, void *value, size_t bytes, int32_t from);

// This rank's end for a party, which lasts as long as the world. Several threads may receive on one
// end: each letter goes to one of them. A letter holds less than 2 GiB.
Link *world_link(World *world, PartyKind party);

// A group whose member i is ranks[i]. Only the members call this, with devices of one kind, from the
// thread that drives the device. Two ranks must open the groups that they share in the same order,
// and likewise connect them.
Group *world_group(World *world, Device *device, const int32_t *ranks, int32_t count, double time_limit);
