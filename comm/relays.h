// The routes of a reduce-scatter or an all-gather in two levels. Each member owns a part of a tensor. On each
// host one member is the relay of that part: it talks to the owner, and the host's other members talk to it.
// So a part crosses between two hosts once, and all members send about as much as they would in a ring.
//
// On its own host an owner is its own relay. The other owners are dealt to a host's members in runs, whose
// parts are neighbours in memory and travel together.
#pragma once

#include "base/memory.h"
#include "comm/group.h"

typedef struct {
    int32_t relay;
    int32_t first, end; // the owners
} RelayRun;

// As one member sees them.
typedef struct {
    Group *group;
    VECTOR(RelayRun) runs;      // of this host, in order
    VECTOR(int32_t) neighbours; // its other members
    VECTOR(int32_t) far_owners; // on other hosts, whose relay this member is
    VECTOR(int32_t) far_relays; // this member's own, one on each other host
    int32_t most_near_parts;    // that any member of the group takes from its neighbours in a reduce-scatter
} Relays;

Relays relays_create(Group *group);
void relays_free(Relays *relays);
