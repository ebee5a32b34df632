#include "orchestrator/cli/doctor/links.h"

#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/cli/doctor/trial.h"
#include "orchestrator/planner/calibration_cache.h"
#include "orchestrator/planner/link_probe.h"
#include "orchestrator/supervisor/mpirun.h"
#include "orchestrator/worker/sites.h"

// In the words of a cluster file.
static void print_wire(const char *key, Wire wire, const char *otherwise) {
    if (wire.bandwidth > 0)
        printf("%s: {gb_per_second: %.3g, microseconds: %.0f}\n", key, wire.bandwidth / 1e9,
               wire.latency * 1e6 + 0.5);
    else
        printf("%s: not measured, %s\n", key, otherwise);
}

// Ranks that take turns on a GPU say nothing of the link between two.
static bool any_share_a_gpu(const Placement *placement, const Sites *sites) {
    bool share = false;
    for (int32_t rank = 0; placement_device(placement, 0) == DEVICE_CUDA && rank < sites->ranks; rank++)
        share |= site_of(placement, sites, rank).sharers > 1;
    return share;
}

static bool measure(World *world, Error *error) {
    DeviceKind kind = device_best_kind();
    world_broadcast(world, &kind, sizeof kind, 0);
    Placement placement = {.pools[ROLE_TRAINER] = {ONE_DEVICE, &(int32_t){0}, 1, kind},
                           .workers = world->size};
    Sites sites = sites_find(world, &placement);
    Device *device =
        device_open((DeviceRequest){kind, site_of(&placement, &sites, world->rank).index, 1, true}, error);
    Wires wires;
    bool ok =
        world_agree(world, device != NULL, error) && link_probe(&wires, world, device, sites.hosts, error);
    bool is_kept = !any_share_a_gpu(&placement, &sites), leads_host = sites.hosts[world->rank] == world->rank;
    ok = ok && world_agree(world, !is_kept || !leads_host || wires_store(wires, device, error), error);
    if (ok && world->rank == 0) {
        printf("%d ranks on %s%s\n", world->size, kind == DEVICE_CUDA ? device->name : "CPUs",
               is_kept ? ", whose figures the planner will use"
                       : ", which they shared, so the figures are not kept");
        print_wire("link", wires.link, "since no host has two ranks");
        print_wire("network", wires.network, "since there is one host; --hosts names more");
    }
    if (device)
        device->ops->close(device);
    sites_free(&sites);
    return ok;
}

// A host takes a rank for each GPU. Where that would leave no link to measure, it takes two.
static bool plan_launch(Launch *launch, const char *hosts, Error *error) {
    int32_t gpus = device_gpu_count(), each = gpus == 0 || !hosts ? LARGER(gpus, 2) : gpus;
    launch->ranks = hosts ? 0 : each;
    if (hosts && !hosts_parse(&launch->hosts, hosts, error))
        return false;
    for (Host *host = launch->hosts.items; host < launch->hosts.items + launch->hosts.count; host++) {
        host->slots = host->slots == JOB_AUTO ? each : host->slots;
        launch->ranks += host->slots;
    }
    return true;
}

int links_measure(const char *hosts) {
    Error error;
    if (!world_is_launched()) {
        Launch launch = {.arguments = (char *[]){"doctor", "--links", NULL}};
        if (plan_launch(&launch, hosts, &error))
            mpirun_become(&launch, NULL);
        free(launch.hosts.items);
        return log_bad_input(&error);
    }
    world_unbind();
    World *world = world_open();
    bool ok = measure(world, &error);
    if (!ok && world->rank == 0)
        log_info("baton: %s", error.message);
    world_close(world);
    return ok ? EXIT_DONE : EXIT_FAILED;
}

Health check_links(Finding *finding, const char *hosts) {
    Error error;
    if (trial_self((char *[]){"doctor", "--links", hosts ? "--hosts" : NULL, (char *)hosts, NULL},
                   &finding->state, &error))
        return HEALTH_GOOD;
    buffer_format(&finding->state, "could not be measured: %s", error.message);
    return found(finding, HEALTH_BROKEN, "",
                 hosts ? "Every host needs this program at the same path, and a way in without a password. "
                         "OMPI_MCA_* and NCCL_* choose the network."
                       : "Mend MPI and NCCL first.");
}
