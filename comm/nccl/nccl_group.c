// A Group over NCCL. Exchanges run on their own stream, beside the device's work, except in a graph.
#include "comm/nccl/module.h"

#include "base/memory.h"
#include "comm/nccl/watchdog.h"
#include "kernels/cuda/stream.h"

#include <nccl.h>
#include <stdio.h>
#include <string.h>

#define NCCL_CHECK(call)                                                                                     \
    do {                                                                                                     \
        ncclResult_t nccl_status = (call);                                                                   \
        if (nccl_status != ncclSuccess)                                                                      \
            fatal_transient("NCCL, at %s:%d: %s. %s", __FILE__, __LINE__, ncclGetErrorString(nccl_status),   \
                            ncclGetLastError(NULL));                                                         \
    } while (0)

typedef struct {
    Group group;
    Group *host;
    Device *device;
    bool job_has_one_host;
    char own_host_id[320];
    ncclComm_t comm; // NULL until it is connected
    cudaStream_t stream;
    cudaEvent_t handover; // a wait refers to the record before it, so one event serves all waits
    Watchdog *watchdog;
    bool is_in_replay, has_replayed;
} NcclGroup;

static void order_streams(NcclGroup *group, cudaStream_t earlier, cudaStream_t later) {
    CUDA_CHECK(cudaEventRecord(group->handover, earlier));
    CUDA_CHECK(cudaStreamWaitEvent(later, group->handover, 0));
}

static void enqueue(NcclGroup *group, cudaStream_t stream, const Transfer *transfers, int32_t count) {
    NCCL_CHECK(ncclGroupStart());
    for (const Transfer *one = transfers; one < transfers + count; one++) {
        if (one->bytes == 0)
            continue;
        if (one->is_send)
            NCCL_CHECK(ncclSend(one->data, one->bytes, ncclUint8, one->peer, group->comm, stream));
        else
            NCCL_CHECK(ncclRecv(one->data, one->bytes, ncclUint8, one->peer, group->comm, stream));
    }
    NCCL_CHECK(ncclGroupEnd());
}

static void start(Group *base, const Transfer *transfers, int32_t count) {
    NcclGroup *group = (NcclGroup *)base;
    size_t total = 0;
    for (int32_t i = 0; i < count; i++) {
        int32_t peer = transfers[i].peer;
        REQUIRE(transfers[i].bytes == 0 || (peer >= 0 && peer < base->size && peer != base->member));
        total += transfers[i].bytes;
    }
    if (total == 0)
        return;
    REQUIRE(group->comm);
    if (group->is_in_replay) {
        enqueue(group, cuda_stream(group->device), transfers, count);
        return;
    }
    order_streams(group, cuda_stream(group->device), group->stream);
    watchdog_begin(group->watchdog, group->stream, transfers, count);
    enqueue(group, group->stream, transfers, count);
    watchdog_end(group->watchdog, group->stream);
}

static void finish(Group *base) {
    NcclGroup *group = (NcclGroup *)base;
    if (!group->is_in_replay)
        order_streams(group, group->stream, cuda_stream(group->device));
}

// The watchdog cannot query events inside a graph, so it times the whole.
static void replay(Group *base, Device *device, uint64_t key, void (*work)(void *context), void *context) {
    NcclGroup *group = (NcclGroup *)base;
    Transfer *with_all = NEW(Transfer, base->size); // so that a time-out can name them
    for (int32_t peer = 0; peer < base->size; peer++)
        with_all[peer] = (Transfer){peer, .bytes = peer != base->member};
    finish(base);
    watchdog_begin(group->watchdog, cuda_stream(device), with_all, base->size);
    group->is_in_replay = group->has_replayed = true;
    device->ops->replay(device, key, work, context);
    group->is_in_replay = false;
    watchdog_end(group->watchdog, cuda_stream(device));
    free(with_all);
}

static void share(Group *base, void *all, const void *mine, size_t bytes) {
    Group *host = ((NcclGroup *)base)->host;
    host->ops->share(host, all, mine, bytes);
}

static void close_group(Group *base) {
    NcclGroup *group = (NcclGroup *)base;
    watchdog_close(group->watchdog);
    // NCCL would wait for ever for the graphs that use its communicator. Any release destroys them.
    if (group->has_replayed)
        group->device->ops->release(group->device, NULL);
    if (group->comm)
        NCCL_CHECK(ncclCommDestroy(group->comm));
    CUDA_CHECK(cudaEventDestroy(group->handover));
    CUDA_CHECK(cudaStreamDestroy(group->stream));
    group->host->ops->close(group->host);
    free(group);
}

static bool shares_its_gpu(Group *host, Device *device) {
    typedef char Uuid[16];
    Uuid mine, *all = NEW(Uuid, host->size);
    cuda_uuid(device, mine);
    host->ops->share(host, all, mine, sizeof mine);
    int32_t users = 0;
    for (int32_t member = 0; member < host->size; member++)
        users += memcmp(all[member], mine, sizeof mine) == 0;
    free(all);
    return users > 1;
}

// NCCL reads these variables once in a process, so this comes before any call to it.
static void configure(const NcclGroup *group) {
    // NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
    if (shares_its_gpu(group->host, group->device))
        setenv("NCCL_HOSTID", group->own_host_id, true);
    if (group->job_has_one_host)
        setenv("NCCL_SOCKET_IFNAME", "lo", false);
    // Or it would register a graph's buffers with the peers, which then could not record theirs again alone.
    setenv("NCCL_GRAPH_REGISTER", "0", false);
}

// A peer that has gone, or a link that has failed, shows only here: its kernels would wait for ever.
static void check_health(void *context) {
    ncclResult_t health;
    NCCL_CHECK(ncclCommGetAsyncError(context, &health));
    if (health != ncclSuccess && health != ncclInProgress)
        fatal_transient("NCCL failed during a transfer: %s. %s", ncclGetErrorString(health),
                        ncclGetLastError(NULL));
}

static ncclUniqueId agree_on_id(Group *host) {
    ncclUniqueId id = {0}, *all = NEW(ncclUniqueId, host->size);
    if (host->member == 0)
        NCCL_CHECK(ncclGetUniqueId(&id));
    host->ops->share(host, all, &id, sizeof id);
    id = all[0];
    free(all);
    return id;
}

// NCCL connects two members, and takes their buffers, when they first talk. So all pairs talk now.
static void connect_all(Group *base, Traffic traffic) {
    enum { GREETING_BYTES = 16, FEW_CHANNELS = 2 };
    NcclGroup *group = (NcclGroup *)base;
    REQUIRE(!group->comm);
    configure(group);
    Device *device = group->device;
    int32_t member = group->group.member, size = group->group.size, count = 0;
    char *greetings = device->ops->allocate(device, (size_t)size * GREETING_BYTES);
    if (!greetings)
        fatal("the GPU has no memory left for NCCL");
    device->ops->fill(device, greetings, 0, (size_t)size * GREETING_BYTES);
    device->ops->wait(device);
    Transfer *transfers = NEW(Transfer, 2 * size);
    for (int32_t peer = 0; peer < size; peer++) {
        if (peer == member)
            continue;
        transfers[count++] = (Transfer){peer, true, greetings + member * GREETING_BYTES, GREETING_BYTES};
        transfers[count++] = (Transfer){peer, false, greetings + peer * GREETING_BYTES, GREETING_BYTES};
    }
    ncclUniqueId id = agree_on_id(group->host);
    watchdog_begin(group->watchdog, group->stream, transfers, count);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    if (traffic == TRAFFIC_ONCE)
        config.minCTAs = config.maxCTAs = FEW_CHANNELS;
    NCCL_CHECK(ncclCommInitRankConfig(&group->comm, size, id, member, &config));
    watchdog_poll(group->watchdog, check_health, group->comm);
    enqueue(group, group->stream, transfers, count);
    watchdog_end(group->watchdog, group->stream);
    CUDA_CHECK(cudaStreamSynchronize(group->stream));
    device->ops->release(device, greetings);
    free(transfers);
}

Group *nccl_group_open(const NcclRequest *request) {
    static const GroupOps ops = {start, finish, share, close_group, connect_all, replay};
    Group *host = request->host;
    NcclGroup *group = NEW(NcclGroup, 1);
    *group = (NcclGroup){.group = {&ops, host->member, host->size},
                         .host = host,
                         .device = request->device,
                         .job_has_one_host = request->job_has_one_host};
    snprintf(group->own_host_id, sizeof group->own_host_id, "rank-%d-on-%s", request->ranks[host->member],
             request->host_name);
    // Peers wait for a transfer, so it goes ahead of this device's own kernels.
    int lowest, highest;
    CUDA_CHECK(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    CUDA_CHECK(cudaStreamCreateWithPriority(&group->stream, cudaStreamNonBlocking, highest));
    CUDA_CHECK(cudaEventCreateWithFlags(&group->handover, cudaEventDisableTiming));
    group->watchdog = watchdog_open(request->ranks, host->size, request->time_limit);
    return &group->group;
}
