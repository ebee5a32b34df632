#include "reshard/cluster.h"

#include "base/integers.h"

#include <math.h>
#include <string.h>

static bool are_equal(const DeviceType *a, const DeviceType *b) {
    size_t figures = offsetof(DeviceType, memory); // all are doubles from there on
    return a->kind == b->kind && strcmp(a->name, b->name) == 0 &&
           memcmp((const char *)a + figures, (const char *)b + figures, sizeof *a - figures) == 0;
}

void cluster_add(Cluster *cluster, const DeviceType *type, int32_t host) {
    size_t index = 0;
    while (index < cluster->types.count && !are_equal(&cluster->types.items[index], type))
        index++;
    if (index == cluster->types.count)
        PUSH(&cluster->types, *type);
    PUSH(&cluster->ranks, (RankDevice){(int32_t)index, host, .slowdown = 1});
}

Cluster cluster_clone(const Cluster *cluster) {
    size_t types = cluster->types.count, ranks = cluster->ranks.count;
    return (Cluster){{CLONE(DeviceType, cluster->types.items, types), types, types},
                     {CLONE(RankDevice, cluster->ranks.items, ranks), ranks, ranks}};
}

void cluster_free(Cluster *cluster) {
    free(cluster->types.items);
    free(cluster->ranks.items);
    *cluster = (Cluster){0};
}

int32_t cluster_count(const Cluster *cluster, DeviceKind kind) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < (int32_t)cluster->ranks.count; rank++)
        count += cluster_type(cluster, rank)->kind == kind;
    return count;
}

static Wire slower(Wire a, Wire b) {
    return (Wire){SMALLER(a.bandwidth, b.bandwidth), LARGER(a.latency, b.latency)};
}

Wires cluster_wires(const Cluster *cluster, const int32_t *ranks, int32_t count, int32_t stride) {
    Wires slowest = {{INFINITY, 0}, {INFINITY, 0}};
    for (int32_t i = 0; i < (cluster->types.count > 1 ? count : 1); i++) {
        const DeviceType *type = cluster_type(cluster, ranks[i * stride]);
        slowest = (Wires){slower(slowest.link, type->link), slower(slowest.network, type->network)};
    }
    return slowest;
}

Wire cluster_wire(const Cluster *cluster, const int32_t *ranks, int32_t count, int32_t stride) {
    bool spans_hosts = false;
    for (int32_t i = 1; i < count && !spans_hosts; i++)
        spans_hosts = cluster_host(cluster, ranks[i * stride]) != cluster_host(cluster, ranks[0]);
    Wires wires = cluster_wires(cluster, ranks, count, stride);
    return spans_hosts ? wires.network : wires.link;
}

double cluster_crowding(const Cluster *cluster, const int32_t *ranks, int32_t count, double busy) {
    double lanes = cluster_type(cluster, ranks[0])->lanes;
    if (lanes == 0)
        return 1;
    int32_t neighbours = 0;
    for (int32_t i = 0; i < count; i++)
        neighbours += cluster_host(cluster, ranks[i]) == cluster_host(cluster, ranks[0]);
    return fmax(1, fmin(neighbours, busy) / lanes);
}

double cluster_hourly_price(const Cluster *cluster, int32_t count) {
    double price = 0;
    for (int32_t rank = 0; rank < count; rank++) {
        if (cluster_type(cluster, rank)->hourly_price == 0)
            return 0;
        price += cluster_type(cluster, rank)->hourly_price;
    }
    return price;
}
