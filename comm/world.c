#include "comm/world.h"

#include "base/memory.h"
#include "comm/backoff.h"
#include "comm/cores.h"
#include "comm/mpi_group.h"
#include "comm/nccl/module.h"
#include "comm/post.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    World world;
    MPI_Comm letters, tensors; // collectives use MPI_COMM_WORLD
    Post *post;
    int32_t *next_channel;  // [size] for the next group that holds this rank and that one
    cpu_set_t *local_masks; // [local_size]
    int *local_ranks;       // [local_size] in order
} MpiWorld;

static void on_mpi_error(MPI_Comm *comm, int *code, ...) {
    (void)comm;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(*code, text, &length);
    fatal_transient("MPI failed: %s", text);
}

static void start_mpi(void) {
    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided) != MPI_SUCCESS)
        fatal("cannot start MPI");
    if (provided < MPI_THREAD_MULTIPLE)
        fatal("this MPI library was built without MPI_THREAD_MULTIPLE");
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_mpi_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
}

static void meet_neighbours(MpiWorld *self) {
    World *world = &self->world;
    gethostname(world->host, sizeof world->host - 1);
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, world->rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &world->local_rank);
    MPI_Comm_size(host, &world->local_size);
    cpu_set_t mine = cores_allowed();
    self->local_masks = NEW(cpu_set_t, world->local_size);
    self->local_ranks = NEW(int, world->local_size);
    MPI_Allgather(&mine, sizeof mine, MPI_BYTE, self->local_masks, sizeof mine, MPI_BYTE, host);
    MPI_Allgather(&world->rank, 1, MPI_INT, self->local_ranks, 1, MPI_INT, host);
    MPI_Comm_free(&host);
}

void world_describe_library(char *text, size_t size) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    snprintf(text, size, "%.*s", (int)strcspn(version, ",\n"), version);
}

World *world_open(void) {
    start_mpi();
    MpiWorld *self = NEW(MpiWorld, 1);
    World *world = &self->world;
    MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world->size);
    fail_set_rank(world->rank);
    meet_neighbours(self);
    MPI_Comm_dup(MPI_COMM_WORLD, &self->letters);
    MPI_Comm_dup(MPI_COMM_WORLD, &self->tensors);
    self->next_channel = NEW(int32_t, world->size);
    self->post = post_open(self->letters, post_pace(world->rank, world->size));
    return world;
}

void world_close(World *world) {
    MpiWorld *self = (MpiWorld *)world;
    post_close(self->post);
    MPI_Comm_free(&self->letters);
    MPI_Comm_free(&self->tensors);
    MPI_Finalize();
    free(self->next_channel);
    free(self->local_masks);
    free(self->local_ranks);
    free(self);
}

int world_core_share(const World *world, int32_t workers) {
    const MpiWorld *self = (const MpiWorld *)world;
    REQUIRE(world->rank < workers);
    int busy = 0;
    while (busy < world->local_size && self->local_ranks[busy] < workers)
        busy++;
    return cores_share(self->local_masks, busy, world->local_rank, cores_quota());
}

static void sleep_until_complete(MPI_Request *request) {
    for (double began = clock_now();; clock_sleep(backoff_pause(began))) {
        int complete;
        MPI_Test(request, &complete, MPI_STATUS_IGNORE);
        if (complete)
            return;
    }
}

bool world_agree(World *world, bool ok, Error *error) {
    int mine = ok ? world->size : world->rank, first_failed;
    MPI_Request request;
    MPI_Iallreduce(&mine, &first_failed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request);
    sleep_until_complete(&request);
    if (first_failed == world->size)
        return true;
    world_broadcast(world, error, sizeof *error, first_failed);
    return false;
}

void world_share(World *world, void *all, const void *mine, size_t bytes) {
    REQUIRE(bytes <= (size_t)(INT_MAX / world->size));
    void *own = memory_clone(mine, bytes, 1); // `mine` may lie within `all`, which MPI forbids
    MPI_Request request;
    MPI_Iallgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD, &request);
    sleep_until_complete(&request);
    free(own);
}

void world_broadcast(World *world, void *value, size_t bytes, int32_t from) {
    REQUIRE(bytes <= INT_MAX && from < world->size);
    MPI_Request request;
    MPI_Ibcast(value, (int)bytes, MPI_BYTE, from, MPI_COMM_WORLD, &request);
    sleep_until_complete(&request);
}

Link *world_link(World *world, PartyKind party) {
    return post_link(((MpiWorld *)world)->post, party);
}

static Group *open_host_group(MpiWorld *self, const int32_t *ranks, int32_t count, double time_limit) {
    MpiPeer *peers = NEW(MpiPeer, count);
    int32_t member = -1;
    for (int32_t i = 0; i < count; i++) {
        REQUIRE(ranks[i] >= 0 && ranks[i] < self->world.size);
        peers[i] = (MpiPeer){ranks[i], self->next_channel[ranks[i]]++ % MPI_GROUP_CHANNELS};
        if (ranks[i] == self->world.rank)
            member = i;
    }
    REQUIRE(member >= 0);
    Group *group = mpi_group_open(self->tensors, peers, member, count, time_limit);
    free(peers);
    return group;
}

Group *world_group(World *world, Device *device, const int32_t *ranks, int32_t count, double time_limit) {
    if (count == 1) {
        REQUIRE(ranks[0] == world->rank);
        return group_alone();
    }
    Group *host = open_host_group((MpiWorld *)world, ranks, count, time_limit);
    if (device->kind == DEVICE_CPU)
        return host;
    __typeof__(nccl_group_open) *open_nccl = device_cuda_symbol("nccl_group_open");
    return open_nccl(&(NcclRequest){.device = device,
                                    .host = host,
                                    .ranks = ranks,
                                    .host_name = world->host,
                                    .job_has_one_host = world->local_size == world->size,
                                    .time_limit = time_limit});
}
