// What ranks tell their supervisor. A note is a marked line of JSON on a rank's standard output, which
// mpirun brings from every host, from before MPI_Init until the exit, with no port and no file.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// The supervisor sets this variable for its ranks.
#define NOTES_VARIABLE "BATON_SUPERVISED"

// The values of a note's field "note", and its other fields.
#define NOTE_ALIVE "alive"       // rank, phase
#define NOTE_RUNNING "running"   // run (its id), folder: start-up is over
#define NOTE_RESCALED "rescaled" // settings; and a ticket, if they need a new launch
#define NOTE_STOPPING "stopping" // a user wants the job to stop
#define NOTE_WARNED "warned"     // the rank has been sent SIGTERM
#define NOTE_ENDED "ended"       // status

// A rank calls this before it has threads, since MPI_Init changes the environment.
void notes_open(void);
// Whether this rank has a supervisor.
bool notes_are_read(void);
// Takes over the note. Without a supervisor it does nothing.
void notes_write(json_t *note);

// Removes the whole lines of mpirun's output from `output`, up to the next note, and returns that. Other
// text goes to `rest`. NULL when no whole note is left.
json_t *notes_take(Buffer *output, FILE *rest);
bool note_is(const json_t *note, const char *kind);
