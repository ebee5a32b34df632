// A Group over MPI, on host memory.
#pragma once

#include "comm/group.h"

#include <mpi.h>

// Groups share one communicator and are told apart by tags. Making a communicator for each would
// spin inside MPI, with no time limit, until the last member came.
typedef struct {
    int32_t rank;
    int32_t channel; // the same at both ends, and used by no other open group of these two ranks
} MpiPeer;

// MPI promises 32768 tags, and a channel takes two.
enum { MPI_GROUP_CHANNELS = 16384 };

// `peers` lists all members, this one too. It does not wait for them.
Group *mpi_group_open(MPI_Comm comm, const MpiPeer *peers, int32_t member, int32_t size, double time_limit);
