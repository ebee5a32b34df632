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

typedef struct {
    ParkingPolicy policy;
    int64_t host_pages; // that may be saved at a time
    ParkingCosts costs;
} Parking;

// A cost is the least that was measured, since noise and fixed overheads only add to it.
static inline double quickest(double so_far, double measured) {
    return so_far > 0 && so_far < measured ? so_far : measured;
}

// Turns after the first, by where their sample's KV came from.
typedef struct {
    int64_t kept, restored, recomputed;
} ParkingCounts;

static inline ParkingCounts parking_counts_sum(ParkingCounts a, ParkingCounts b) {
    return (ParkingCounts){a.kept + b.kept, a.restored + b.restored, a.recomputed + b.recomputed};
}

enum { PARKED_FOR_GOOD = -1 };

// What a sampler is told about a parked sample.
typedef struct {
    int64_t id;
    double now;
    double seconds; // until it is expected back, or PARKED_FOR_GOOD
} ParkingNote;
