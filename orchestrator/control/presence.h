// A file in the control folder that shows a process to be alive. On its own host the proof is a lock. Not
// every shared file system carries locks, so for other hosts it is also touched every few seconds.
#pragma once

#include "orchestrator/control/control_folder.h"

#define PRESENCE_JOB "job" // rank 0, once it takes requests
#define PRESENCE_SUPERVISOR "supervisor"

typedef struct {
    const char *name; // NULL unless it is held
    int file;
    double touched_at;
} Presence;

typedef struct {
    bool is_alive;
    Ticket ticket; // differs from launch to launch
    double age;    // seconds since it was touched
} Sighting;

bool presence_take(Presence *presence, const ControlFolder *folder, const char *name, Error *error);
// Call it every second or so. Like the next, it does nothing to a presence that is not held.
void presence_renew(Presence *presence);
void presence_drop(Presence *presence, const ControlFolder *folder);

// It takes no lock, so looking never keeps a job from starting.
Sighting presence_look(const ControlFolder *folder, const char *name);
