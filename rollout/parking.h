// What becomes of a sample's KV pages between its turns. No choice here can change a token.
#pragma once

#include <stdint.h>

typedef enum {
    PARKING_AUTO, // they stay until others need the room, and then leave in the cheaper way
    PARKING_KEEP,
    PARKING_HOST,
    PARKING_DROP, // and are computed again
} ParkingPolicy;

// In seconds. 0 until it has been measured.
typedef struct {
    double copy_page;     // between the device and the host, one way
    double compute_token; // in a batch of many
} ParkingCosts;

// Turns after the first, by where their sample's keys came from.
typedef struct {
    int64_t kept, restored, recomputed;
} ParkingCounts;
