// Times resharding; docs/resharding.md says what each mode compares.
// Usage: bench_reshard plan | ranks | local [cpu | cuda]
#include "base/clock.h"
#include "comm/world.h"
#include "model/architecture.h"
#include "reshard/executor.h"
#include "reshard/schedule.h"
#include "reshard/window.h"

#include <stdio.h>
#include <string.h>

enum { REPEATS = 7, GPU_BUCKET_BYTES = 64 << 20, CPU_BUCKET_BYTES = 4 << 20, MAX_DEVICES = 1024 };

// Layers, hidden, ffn, vocab, heads, KV heads, head_dim.
static const ModelConfig LLAMA_70B = {80, 8192, 28672, 128256, 64, 8, 128};
static const ModelConfig QWEN_1_5B = {28, 1536, 8960, 151936, 12, 2, 128, .qkv_bias = true, .tied = true};
static const ModelConfig SMOL_135M = {30, 576, 1536, 49152, 9, 3, 64, .tied = true};
static const ModelConfig SMOL_EVEN_HEADS = {30, 576, 1536, 49152, 8, 4, 64, .tied = true};

static int32_t in_order[MAX_DEVICES]; // 0, 1, 2, ...
static const int32_t ONE_HOST[MAX_DEVICES];

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

// After a first run that warms caches and maps pages.
static double median_seconds(void (*work)(void *context), void *context) {
    double times[REPEATS];
    work(context);
    for (int i = 0; i < REPEATS; i++) {
        double start = clock_now();
        work(context);
        times[i] = clock_now() - start;
    }
    qsort(times, REPEATS, sizeof *times, ascending);
    return times[REPEATS / 2];
}

static Device *open_device(DeviceKind kind, int threads) {
    Error error;
    Device *device = device_open((DeviceRequest){kind, .threads = threads, .exact = true}, &error);
    if (!device)
        fatal("%s", error.message);
    return device;
}

// It is written once, so that its pages exist.
static void *allocate(Device *device, size_t bytes) {
    void *memory = device->ops->allocate(device, bytes);
    if (!memory)
        fatal("%s has no room for %zu more bytes", device->name, bytes);
    device->ops->fill(device, memory, 1, bytes);
    return memory;
}

// The shards lie in one allocation, which starts at data[0].
static Shards allocate_shards(Device *device, const ParamTable *table, Placed placed, int32_t member) {
    Shards shards = shards_create(device, table, placed.mesh, member, placed.dtype);
    Arena dry_run = {0};
    shards_allocate(&shards, &dry_run);
    shards_allocate(&shards, &(Arena){allocate(device, dry_run.used), 0, dry_run.used});
    return shards;
}

static void release_shards(Shards *shards) {
    shards->device->ops->release(shards->device, shards->data[0]);
    shards_free(shards);
}

typedef struct {
    const char *name;
    Mesh from, to;
    int32_t first_to_device;
    const ParamTable *table;
    Topology topology;
} Planning;

static void plan_once(void *context) {
    const Planning *p = context;
    plan_free(plan_create(p->table, (Placed){p->from, in_order, DTYPE_F32},
                          (Placed){p->to, in_order + p->first_to_device, DTYPE_BF16}, p->topology,
                          GPU_BUCKET_BYTES));
}

static void bench_plan(void) {
    ParamTable table = param_table_create(&LLAMA_70B);
    int32_t hosts[MAX_DEVICES];
    for (int32_t device = 0; device < MAX_DEVICES; device++)
        hosts[device] = device / 8;
    Planning cases[] = {
        {"split, TP 8 x DP 64 to TP 4 x DP 128", {.tp = 8, .dp = 64}, {.tp = 4, .dp = 128}, MAX_DEVICES / 2},
        {"colocated, TP 8 x DP 128 to TP 4 x DP 256", {.tp = 8, .dp = 128}, {.tp = 4, .dp = 256}},
        {"split, from a source partitioned over its replicas",
         {.tp = 8, .dp = 64, .partitioned = true},
         {.tp = 4, .dp = 128},
         MAX_DEVICES / 2},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        cases[i].table = &table;
        cases[i].topology = (Topology){MAX_DEVICES, hosts};
        printf("%s: %.1f ms\n", cases[i].name, 1e3 * median_seconds(plan_once, &cases[i]));
    }
    param_table_free(&table);
}

typedef struct {
    Device *device;
    Group *group;
    void *scratch;
    Shards from, to;
    Shards whole; // the baseline's copy of the model; it is `to` if that is one
    TransferPlan *direct, *gather, *slice;
} Ranks;

static void wait_for_all(Group *group) {
    char all[MAX_DEVICES];
    group->ops->share(group, all, "", 1);
}

static void reshard_directly(void *context) {
    Ranks *r = context;
    reshard(r->direct, &r->from, &r->to, r->device, r->group, r->scratch, false);
    wait_for_all(r->group);
}

// Each tensor goes down a binomial tree, with no packing.
static void broadcast(const Shards *whole, Group *group) {
    Transfer *transfers = NEW(Transfer, whole->table->count);
    for (int32_t reached = 1; reached < group->size; reached *= 2) {
        bool sends = group->member < reached;
        int32_t peer = sends ? group->member + reached : group->member - reached;
        if (group->member >= 2 * reached || peer >= group->size)
            continue;
        for (int32_t i = 0; i < whole->table->count; i++)
            transfers[i] = (Transfer){peer, sends, whole->data[i],
                                      (size_t)box_size(shards_box(whole, i)) * dtype_size(whole->dtype)};
        group->ops->start(group, transfers, whole->table->count);
    }
    group->ops->finish(group);
    free(transfers);
}

// The gather and the slicing use the executor too, so that only the route differs.
static void gather_and_broadcast(void *context) {
    Ranks *r = context;
    Shards gathered = r->whole;
    gathered.mesh.dp = 1;
    reshard(r->gather, &r->from, r->group->member == 0 ? &gathered : NULL, r->device, r->group, r->scratch,
            false);
    broadcast(&r->whole, r->group);
    reshard(r->slice, &r->whole, &r->to, r->device, r->group, r->scratch, false);
    wait_for_all(r->group);
}

static void compare_routes(Ranks *r, const ParamTable *table, Mesh target) {
    int32_t size = r->group->size, member = r->group->member;
    Topology topology = {size, ONE_HOST};
    Placed from = {{.tp = size, .dp = 1}, in_order, DTYPE_F32}, to = {target, in_order, DTYPE_F32};
    Placed first = {{.tp = 1, .dp = 1}, in_order, DTYPE_F32},
           everywhere = {{.tp = 1, .dp = size}, in_order, DTYPE_F32};
    r->from = allocate_shards(r->device, table, from, member);
    r->to = allocate_shards(r->device, table, to, member);
    r->whole = target.tp == 1 ? r->to : allocate_shards(r->device, table, everywhere, member);
    r->direct = plan_create(table, from, to, topology, CPU_BUCKET_BYTES);
    r->gather = plan_create(table, from, first, topology, CPU_BUCKET_BYTES);
    r->slice = plan_create(table, everywhere, to, topology, CPU_BUCKET_BYTES);
    double direct = median_seconds(reshard_directly, r), baseline = median_seconds(gather_and_broadcast, r);
    if (member == 0)
        printf("TP %d to TP %d x DP %d: reshard %.0f ms, gather and broadcast %.0f ms, ratio %.2f\n", size,
               target.tp, target.dp, 1e3 * direct, 1e3 * baseline, baseline / direct);
    plan_free(r->direct);
    plan_free(r->gather);
    plan_free(r->slice);
    if (target.tp > 1)
        release_shards(&r->whole);
    release_shards(&r->from);
    release_shards(&r->to);
}

static void bench_ranks(void) {
    const double time_limit = 120;
    world_unbind();
    World *world = world_open();
    if (world->size < 2 || world->size > 4)
        fatal("start this mode with mpirun, on 2 to 4 ranks");
    Device *device = open_device(DEVICE_CPU, world_core_share(world, world->size));
    Ranks ranks = {device, world_group(world, device, in_order, world->size, time_limit),
                   allocate(device, reshard_scratch_bytes(CPU_BUCKET_BYTES))};
    ParamTable table = param_table_create(world->size == 3 ? &SMOL_135M : &SMOL_EVEN_HEADS);
    compare_routes(&ranks, &table,
                   world->size == 4 ? (Mesh){.tp = 2, .dp = 2} : (Mesh){.tp = 1, .dp = world->size});
    param_table_free(&table);
    ranks.group->ops->close(ranks.group);
    device->ops->release(device, ranks.scratch);
    device->ops->close(device);
    world_close(world);
}

enum { FROM_TP = 4, TO_TP = 2 };

typedef struct {
    Device *device;
    Shards from[FROM_TP], to[TO_TP];
    VECTOR(BoxCopy) copies;
    BoxCopy plain;
} Local;

static void add_copies(Local *local, const Stage *stage, const Moves *moves) {
    for (int32_t block = 0; block < stage->blocks; block++)
        for (size_t i = 0; i < moves->count; i++) {
            const Move *move = &moves->items[i];
            int32_t param = stage_param(stage, block, move);
            REQUIRE(!move->relayed);
            PUSH(&local->copies,
                 window_copy(window_into(&local->to[move->receiver], param, move->box),
                             window_into(&local->from[move->sender], param, move->box), move->box));
        }
}

static void copy_planned(void *context) {
    Local *local = context;
    local->device->ops->copy_boxes(local->device, local->copies.items, (int32_t)local->copies.count);
    local->device->ops->wait(local->device);
}

static void copy_plainly(void *context) {
    Local *local = context;
    local->device->ops->copy_boxes(local->device, &local->plain, 1);
    local->device->ops->wait(local->device);
}

static double time_planned_copies(Local *local, const ParamTable *table, int64_t *bytes) {
    Placed from = {{.tp = FROM_TP, .dp = 1}, in_order, DTYPE_BF16},
           to = {{.tp = TO_TP, .dp = 1}, in_order, DTYPE_BF16};
    for (int32_t member = 0; member < FROM_TP; member++)
        local->from[member] = allocate_shards(local->device, table, from, member);
    for (int32_t member = 0; member < TO_TP; member++)
        local->to[member] = allocate_shards(local->device, table, to, member);
    TransferPlan *plan = plan_create(table, from, to, (Topology){FROM_TP, ONE_HOST}, GPU_BUCKET_BYTES);
    for (size_t s = 0; s < plan->stages.count; s++) {
        const Stage *stage = &plan->stages.items[s];
        add_copies(local, stage, &stage->kept);
        for (size_t round = 0; round < stage->rounds.count; round++)
            add_copies(local, stage, &stage->rounds.items[round]);
    }
    *bytes = plan->totals.sent_bytes + plan->totals.local_bytes;
    double seconds = median_seconds(copy_planned, local);
    plan_free(plan);
    free(local->copies.items);
    for (int32_t member = 0; member < FROM_TP; member++)
        release_shards(&local->from[member]);
    for (int32_t member = 0; member < TO_TP; member++)
        release_shards(&local->to[member]);
    return seconds;
}

static double time_plain_copy(Local *local, int64_t bytes) {
    Device *device = local->device;
    int64_t count = bytes / (int64_t)dtype_size(DTYPE_BF16);
    void *to = allocate(device, (size_t)bytes), *from = allocate(device, (size_t)bytes);
    local->plain = (BoxCopy){to, from, 1, count, count, count, DTYPE_BF16, DTYPE_BF16};
    double seconds = median_seconds(copy_plainly, local);
    device->ops->release(device, to);
    device->ops->release(device, from);
    return seconds;
}

static void bench_local(DeviceKind kind) {
    Local local = {open_device(kind, 0)};
    ParamTable table = param_table_create(&QWEN_1_5B);
    int64_t bytes = 0;
    double planned = time_planned_copies(&local, &table, &bytes), plain = time_plain_copy(&local, bytes);
    double gigabytes = (double)bytes / 1e9;
    printf("%s, TP %d to TP %d, %.2f GB of bf16 in %zu boxes\n", local.device->name, FROM_TP, TO_TP,
           gigabytes, local.copies.count);
    printf("reshard %.2f ms (%.1f GB/s), plain copy %.2f ms (%.1f GB/s), ratio %.2f\n", 1e3 * planned,
           gigabytes / planned, 1e3 * plain, gigabytes / plain, plain / planned);
    param_table_free(&table);
    local.device->ops->close(local.device);
}

int main(int argc, char **argv) {
    for (int32_t device = 0; device < MAX_DEVICES; device++)
        in_order[device] = device;
    const char *mode = argc > 1 ? argv[1] : "", *kind = argc > 2 ? argv[2] : "cpu";
    bool on_gpu = strcmp(kind, "cuda") == 0;
    if (argc == 2 && strcmp(mode, "plan") == 0)
        bench_plan();
    else if (argc == 2 && strcmp(mode, "ranks") == 0)
        bench_ranks();
    else if (argc <= 3 && strcmp(mode, "local") == 0 && (on_gpu || strcmp(kind, "cpu") == 0))
        bench_local(on_gpu ? DEVICE_CUDA : DEVICE_CPU);
    else {
        fputs("usage: bench_reshard plan | ranks | local [cpu | cuda]\n", stderr);
        return EXIT_BAD_INPUT;
    }
    return EXIT_DONE;
}
