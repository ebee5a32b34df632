// Cluster files.
#include "orchestrator/planner/cluster_file.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

static bool is_positive(double value) {
    return value > 0 && isfinite(value);
}

// The planner divides by these figures, and indexes by these numbers.
static void check(const Cluster *cluster) {
    int32_t ranks = (int32_t)cluster->ranks.count;
    REQUIRE(ranks > 0 && isfinite(cluster_hourly_price(cluster, ranks)));
    for (int32_t rank = 0; rank < ranks; rank++) {
        const RankDevice *device = &cluster->ranks.items[rank];
        REQUIRE(device->type >= 0 && (size_t)device->type < cluster->types.count);
        REQUIRE(device->host >= 0 && device->host < ranks);
    }
    for (size_t i = 0; i < cluster->types.count; i++) {
        const DeviceType *type = &cluster->types.items[i];
        REQUIRE(is_positive(type->memory) && is_positive(type->rates.matrix_flops));
        REQUIRE(is_positive(type->rates.memory_bandwidth));
        REQUIRE(is_positive(type->link.bandwidth) && is_positive(type->network.bandwidth));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Cluster cluster;
    Error error;
    if (cluster_read(&cluster, fuzz_write("cluster.yaml", fuzz_bytes(data, size)), &error)) {
        check(&cluster);
        cluster_free(&cluster);
    }
    return 0;
}
