// A rank's links. One thread, the pump, carries their letters to and from other ranks.
#pragma once

#include "base/integers.h"
#include "comm/link.h"

#include <mpi.h>

typedef struct Post Post;

// Rank 0 of a large job gets thousands of letters a second, and waking two threads costs more than handling
// one. So it takes and sends them in bunches, at the price of a delay that is nothing beside such a job's
// step.
static inline double post_pace(int32_t rank, int32_t ranks) {
    enum { FEW = 8, MANY = 512 };
    return rank > 0 || ranks <= FEW ? 0 : 8e-6 * SMALLER(ranks, MANY);
}

// Nobody else may use the communicator: the pump receives whatever is sent on it.
// Its rounds begin at least `pace` seconds apart.
Post *post_open(MPI_Comm comm, double pace);
// All ranks call this. It returns when every letter has reached its rank.
void post_close(Post *post);

Link *post_link(Post *post, PartyKind party);
