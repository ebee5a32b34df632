// Control messages. A Link is one party's end: all that the controller knows of the network and
// of time, so that a simulated Link can stand in for the real one.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

typedef enum {
    PARTY_CONTROLLER,   // on rank 0
    PARTY_WORKER,       // the thread that drives a rank's device
    PARTY_ENVIRONMENTS, // the threads that drive a rank's environment workers
    PARTY_OPERATOR,     // on rank 0: passes on the user's commands
    PARTY_WRITER,       // the thread that writes a rank's share of a checkpoint
    PARTY_KINDS
} PartyKind;

typedef struct {
    PartyKind kind;
    int32_t rank;
    bool is_routine; // the letter is no sign that more will follow, so neither end need stay alert
} Address;

typedef struct {
    Address from;
    Buffer body; // the receiver frees it
} Letter;

// Any thread may call these. Letters from one party to another arrive in the order of sending.
typedef struct Link Link;
struct Link {
    // Takes over the body, leaving it empty, and does not wait.
    void (*send)(Link *link, Address to, Buffer *body);
    // Sleeps until a letter comes, or returns false at the deadline.
    bool (*receive)(Link *link, double deadline, Letter *letter);
    double (*now)(Link *link);
};
