// A small process that starts children for a rank, which may not fork once it has MPI, a device or
// threads. Nothing that it starts outlives the rank by more than 2 s, however the rank ends.
#pragma once

#include "base/fail.h"

#include <sys/types.h>

typedef struct Spawner Spawner;

// What a child runs; the result is its exit status. The child is a copy of the program as it was at
// spawner_start, and so is what `context` points to. Whatever else it needs must come through `socket`.
typedef int ChildMain(int socket, const void *context);

typedef struct {
    pid_t pid;
    int socket; // a stream to the child
} Child;

// Call it from the main thread, before MPI_Init and before any other thread exists.
Spawner *spawner_start(void);
// Ends every child that is left, and the programs that they started outside their process groups.
void spawner_stop(Spawner *spawner);

// Any thread may call these.
//
// The child leads a process group of its own and sees none of MPI's variables. Its only descriptors
// are its socket, an empty standard input, and the rank's standard error, which also takes its output.
bool spawner_spawn(Spawner *spawner, ChildMain *child_main, const void *context, Child *child, Error *error);
// Kills the child's process group, reaps the child and closes its socket. Returns its wait status.
int spawner_kill(Spawner *spawner, Child *child);

typedef enum { PAUSE_NONE, PAUSE_OVER, PAUSE_LASTS } Pause;
// Whether a signal has stopped the child since the last look.
Pause spawner_look_for_pause(Spawner *spawner, const Child *child);
