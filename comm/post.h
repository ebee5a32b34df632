// A rank's links. One thread, the pump, carries their letters to and from other ranks.
#pragma once

#include "comm/link.h"

#include <mpi.h>

typedef struct Post Post;

// Nobody else may use the communicator: the pump receives whatever is sent on it.
Post *post_open(MPI_Comm comm);
// All ranks call this. It returns when every letter has reached its rank.
void post_close(Post *post);

Link *post_link(Post *post, PartyKind party);
