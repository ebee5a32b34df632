// Times the transfer plans of a large model on a large cluster: see docs/resharding.md.
#include "base/clock.h"
#include "base/memory.h"
#include "model/architecture.h"
#include "reshard/plan.h"

#include <stdio.h>

enum { REPEATS = 7, BUCKET_BYTES = 64 << 20, DEVICES = 1024 };

// Layers, hidden, ffn, vocab, heads, KV heads, head_dim.
static const ModelConfig LLAMA_70B = {80, 8192, 28672, 128256, 64, 8, 128};

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_seconds(const ParamTable *table, Placed from, Placed to, Topology topology) {
    double times[REPEATS];
    for (int i = -1; i < REPEATS; i++) { // the first run warms caches and maps pages
        double start = clock_now();
        plan_free(plan_create(table, from, to, topology, BUCKET_BYTES));
        if (i >= 0)
            times[i] = clock_now() - start;
    }
    qsort(times, REPEATS, sizeof *times, ascending);
    return times[REPEATS / 2];
}

int main(void) {
    const struct {
        const char *name;
        Mesh from, to;
        int32_t first_to_device;
    } cases[] = {
        {"split, TP 8 x DP 64 to TP 4 x DP 128", {.tp = 8, .dp = 64}, {.tp = 4, .dp = 128}, DEVICES / 2},
        {"colocated, TP 8 x DP 128 to TP 4 x DP 256", {.tp = 8, .dp = 128}, {.tp = 4, .dp = 256}},
        {"split, from a source partitioned over its replicas",
         {.tp = 8, .dp = 64, .partitioned = true},
         {.tp = 4, .dp = 128},
         DEVICES / 2},
    };
    int32_t devices[DEVICES], hosts[DEVICES];
    for (int32_t device = 0; device < DEVICES; device++) {
        devices[device] = device;
        hosts[device] = device / 8;
    }
    ParamTable table = param_table_create(&LLAMA_70B);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Placed from = {cases[i].from, devices, DTYPE_F32};
        Placed to = {cases[i].to, devices + cases[i].first_to_device, DTYPE_BF16};
        printf("%s: %.1f ms\n", cases[i].name,
               1e3 * median_seconds(&table, from, to, (Topology){DEVICES, hosts}));
    }
    param_table_free(&table);
    return EXIT_DONE;
}
