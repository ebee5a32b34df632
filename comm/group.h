// Tensors between the members of a group of devices. An exchange only carries bytes, so it cannot
// change a result.
#pragma once

#include "kernels/device.h"

typedef struct {
    int32_t peer; // another member
    bool is_send;
    void *data; // on this member's device
    size_t bytes;
} Transfer;

typedef struct Group Group;

// What a group's connections are made for.
typedef enum {
    TRAFFIC_EVERY_STEP,
    TRAFFIC_ONCE, // with few channels, so that it fits beside a full device
} Traffic;

// One thread uses a group, and the device with it.
typedef struct {
    // Starts the transfers side by side, after the device's work so far and after earlier exchanges.
    // Between two members, sends meet receives in the order listed; those of 0 bytes are skipped.
    // A send may block until it is met. The data must be left alone until `finish`.
    void (*start)(Group *group, const Transfer *transfers, int32_t count);
    // The device's later work comes after all that was started.
    void (*finish)(Group *group);
    // Gives each member all members' `bytes` of host memory, in member order. It waits.
    void (*share)(Group *group, void *all, const void *mine, size_t bytes);
    void (*close)(Group *group);
    // NULL where it takes nothing to carry tensors. See group_connect.
    void (*connect)(Group *group, Traffic traffic);
    // NULL where the device's own will do. See group_replay.
    void (*replay)(Group *group, Device *device, uint64_t key, void (*work)(void *context), void *context);
} GroupOps;

// A transport's own state follows this struct. A wait that outlasts the group's time limit is
// fatal, and names the peer.
struct Group {
    const GroupOps *ops;
    int32_t member, size;
    const int32_t *hosts; // [size] equal for members that share a host; NULL if all do, or in a dry run
};

// All members call it before a group's first transfer; `share` does without. When it returns, the transport
// has taken all the device memory that it needs.
static inline void group_connect(Group *group, Traffic traffic) {
    if (group->ops->connect)
        group->ops->connect(group, traffic);
}

// An estimate of that memory for NCCL, and TRAFFIC_EVERY_STEP. It has 32 channels to each GPU behind an
// NVSwitch, with 12 MiB of buffers each; with the rest, eight H100s have been reported to take 3.3 GiB each
// (NVIDIA/nccl issue 1685). Peers across the network mostly share theirs.
static inline size_t nccl_bytes(int32_t members, int32_t on_this_host) {
    const size_t own = 128 << 20, near = 464 << 20, far = 4 << 20;
    return members > 1 ? own + near * (size_t)(on_this_host - 1) + far * (size_t)(members - on_this_host) : 0;
}

// DeviceOps.replay, of work that starts and finishes exchanges in this group, and in no other. All members
// call it. The group may be NULL.
static inline void group_replay(Group *group, Device *device, uint64_t key, void (*work)(void *context),
                                void *context) {
    if (group && group->ops->replay)
        group->ops->replay(group, device, key, work, context);
    else
        device->ops->replay(device, key, work, context);
}

// A group of one, which needs no MPI.
Group *group_alone(void);
