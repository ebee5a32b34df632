// The faults and the user's commands that one launch meets, at seeded moments.
#pragma once

#include "tests/simulator/fleet.h"

enum { EXIT_KILLED = 9 };

// It must not move.
typedef struct {
    Fleet *fleet;
    Link *link;
    bool may_end_launch;
    int64_t commands;
    uint64_t unanswered; // a bit for each command
    bool is_over;
} Mischief;

// A rank that hangs says so on standard error first, as "hangs: rank N".
void mischief_start(Mischief *mischief, Fleet *fleet, bool may_end_launch);
