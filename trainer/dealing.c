#include "trainer/dealing.h"

#include "model/slices.h"

typedef struct {
    int64_t rows;
    int32_t micro;
} Load;

static int compare_loads(const void *a, const void *b) {
    const Load *left = a, *right = b;
    return left->rows != right->rows ? (left->rows < right->rows ? 1 : -1) : left->micro - right->micro;
}

static Load *longest_first(MicroBatchList micro) {
    Load *loads = NEW(Load, micro.count);
    for (size_t i = 0; i < micro.count; i++)
        loads[i] = (Load){packed_rows(micro.items[i].episodes, micro.items[i].count), (int32_t)i};
    qsort(loads, micro.count, sizeof *loads, compare_loads);
    return loads;
}

static int32_t least_loaded(const int64_t *rows, int32_t replicas) {
    int32_t least = 0;
    for (int32_t replica = 1; replica < replicas; replica++)
        least = rows[replica] < rows[least] ? replica : least;
    return least;
}

static void mark_last(DealList deals, int32_t replicas) {
    bool *has_later = NEW(bool, replicas);
    for (size_t i = deals.count; i-- > 0;) {
        deals.items[i].is_last = !has_later[deals.items[i].replica];
        has_later[deals.items[i].replica] = true;
    }
    free(has_later);
}

// Long micro-batches come first, so a team's members have had the same ones whenever it gets another.
DealList deal_micro_batches(MicroBatchList micro, int32_t micro_tokens, Mesh mesh) {
    Load *loads = longest_first(micro);
    int64_t *rows = NEW(int64_t, mesh.dp);
    int32_t waves = 0;
    DealList deals = {0};
    for (const Load *load = loads; load < loads + micro.count; load++) {
        int32_t members = load->rows > micro_tokens ? mesh_cp(mesh) : 1;
        int32_t first = mesh.partitioned ? (int32_t)deals.count % mesh.dp : least_loaded(rows, mesh.dp);
        if (!mesh.partitioned || first == 0)
            waves = wave_count(load->rows, micro_tokens, members);
        for (int32_t replica = first; replica < first + members; replica++) {
            rows[replica] += load->rows / members;
            PUSH(&deals, (Deal){replica, load->micro, waves});
        }
    }
    for (int32_t i = (int32_t)deals.count; mesh.partitioned && i % mesh.dp != 0; i++)
        PUSH(&deals, (Deal){i % mesh.dp, -1, waves});
    mark_last(deals, mesh.dp);
    free(rows);
    free(loads);
    return deals;
}
