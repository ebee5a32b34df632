// The devices that a job may use, and the wires between them. Units are bytes and seconds.
#pragma once

#include "base/memory.h"
#include "kernels/device.h"

// What a rank leaves of its device's free memory for libraries, recorded graphs and the host's needs.
enum { RESERVED_BYTES = 512 << 20 };

// What a device sustains on each kind of work.
typedef struct {
    double matrix_flops, attention_flops;
    double memory_bandwidth; // for weights and KV, which are read in long runs
    double stream_bandwidth; // for activations, through norms, gates and softmaxes
    double kernel_seconds;   // what any operation takes, however small
    double
        state_bandwidth; // for gradients and optimizer state, of which several are read and written at once
} Rates;

// What no work exceeds: a GPU's data sheet, or a CPU's calibration. Zeros where that is not known.
typedef struct {
    double flops, bandwidth;
} Peaks;

// Of one device, in each direction.
typedef struct {
    double bandwidth, latency;
} Wire;

typedef struct {
    Wire link, network; // within a host, and between hosts
} Wires;

typedef struct {
    char name[128];
    char origin[32]; // of the rates, for reports: "measured", "calibrated" and so on
    DeviceKind kind;
    bool has_measured_link, has_measured_network;
    double memory;      // that one rank's roles may take
    double host_memory; // that they may offload to
    Rates rates;
    Peaks peaks;
    Wire link, network;    // within a host, and between hosts
    double host_bandwidth; // to and from the host's memory
    double
        paging_bandwidth;   // at which the host gives out memory that is written or pinned for the first time
    double opening_seconds; // to open the device for a placement, with the trial of its GEMMs
    double group_seconds;   // to open one communicator
    double lanes;           // ranks of a host that can compute at once, or 0 if each has its own device
    double hourly_price;    // of one device, or 0 if it is not known
} DeviceType;

// Where a rank runs.
typedef struct {
    int32_t type, host; // hosts are numbered below the number of ranks
    double slowdown;    // 1, unless the rank was found slower than its type
} RankDevice;

// All zeros is an empty one.
typedef struct {
    VECTOR(DeviceType) types;
    VECTOR(RankDevice) ranks; // by rank
} Cluster;

// Adds a rank. Equal types are kept once.
void cluster_add(Cluster *cluster, const DeviceType *type, int32_t host);
Cluster cluster_clone(const Cluster *cluster);
void cluster_free(Cluster *cluster);

static inline const DeviceType *cluster_type(const Cluster *cluster, int32_t rank) {
    return &cluster->types.items[cluster->ranks.items[rank].type];
}

static inline int32_t cluster_host(const Cluster *cluster, int32_t rank) {
    return cluster->ranks.items[rank].host;
}

// Of the ranks with that kind of device.
int32_t cluster_count(const Cluster *cluster, DeviceKind kind);
// The slowest wires of ranks[0], ranks[stride] and so on, and the one of the two that joins them all.
Wires cluster_wires(const Cluster *cluster, const int32_t *ranks, int32_t count, int32_t stride);
Wire cluster_wire(const Cluster *cluster, const int32_t *ranks, int32_t count, int32_t stride);
// By how much ranks that share cores, or a GPU, slow each other while `busy` of these are at work.
double cluster_crowding(const Cluster *cluster, const int32_t *ranks, int32_t count, double busy);
// Of ranks 0 to count - 1, or 0 if that of any is not known.
double cluster_hourly_price(const Cluster *cluster, int32_t count);
