#include "model/owned_rows.h"

static Box owned_box(const Shards *whole, int32_t param, int32_t replica) {
    Mesh mesh = mesh_partitioned(whole->mesh, true);
    return mesh_box(mesh, mesh_peer(mesh, whole->member, AXIS_DP, replica), &whole->table->params[param]);
}

Transfer relayed_rows(const Shards *whole, int32_t param, RelayRun run) {
    Box all = shards_box(whole, param);
    Box first = owned_box(whole, param, run.first), last = owned_box(whole, param, run.end - 1);
    size_t row_bytes = (size_t)all.cols * dtype_size(whole->dtype);
    char *data = whole->data[param]; // NULL in a dry run
    return (Transfer){.peer = run.relay,
                      .data = data ? data + (size_t)(first.row - all.row) * row_bytes : NULL,
                      .bytes = (size_t)(last.row + last.rows - first.row) * row_bytes};
}

Transfer owned_rows(const Shards *whole, int32_t param, int32_t replica) {
    return relayed_rows(whole, param, (RelayRun){replica, replica, replica + 1});
}

void all_gather_block(const Shards *whole, const Relays *replicas, int32_t block) {
    Group *group = replicas->group;
    VECTOR(Transfer) far = {0}, near = {0};
    for (int32_t i = whole->table->block_starts[block]; i < whole->table->block_starts[block + 1]; i++) {
        Transfer mine = owned_rows(whole, i, group->member);
        for (size_t at = 0; at < replicas->far_relays.count; at++)
            PUSH(&far, (Transfer){replicas->far_relays.items[at], true, mine.data, mine.bytes});
        for (size_t at = 0; at < replicas->far_owners.count; at++)
            PUSH(&far, owned_rows(whole, i, replicas->far_owners.items[at]));
        for (size_t run = 0; run < replicas->runs.count; run++) {
            Transfer rows = relayed_rows(whole, i, replicas->runs.items[run]);
            if (rows.peer != group->member)
                PUSH(&near, rows);
            for (size_t at = 0; rows.peer == group->member && at < replicas->neighbours.count; at++)
                PUSH(&near, (Transfer){replicas->neighbours.items[at], true, rows.data, rows.bytes});
        }
    }
    group->ops->start(group, far.items, (int32_t)far.count);
    group->ops->start(group, near.items, (int32_t)near.count);
    free(far.items);
    free(near.items);
}
