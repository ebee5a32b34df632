#include "trainer/reduce_scatter.h"

// Waves cut a run at multiples of this, which keeps it aligned for wide loads.
enum { WAVE_UNIT = 4 };

typedef struct {
    int64_t index, count;
} Wave;

// None for a block that does not exist.
static Span block_tensors(const ParamTable *table, int32_t block) {
    if (block < 0 || block >= table->blocks)
        return (Span){0};
    return (Span){table->block_starts[block], table->block_starts[block + 1] - table->block_starts[block]};
}

// No replica owns more elements of the block.
static int64_t largest_part(const ReduceScatter *self, int32_t block) {
    Span tensors = block_tensors(self->sums.table, block);
    int64_t elements = 0;
    for (int32_t i = tensors.first; i < tensors.first + tensors.count; i++) {
        Box box = shards_box(&self->sums, i);
        elements += CEIL_DIV(box.rows, self->relays.group->size) * box.cols;
    }
    return elements;
}

// The inbox has room for a layer, however the replicas are spread over hosts, which a dry run does not know.
// The embedding and the head may be many times as large.
ReduceScatter reduce_scatter_allocate(Shards sums, Group *replicas, Arena *arena) {
    enum { MOST_WAVES = 8 };
    const ParamTable *table = sums.table;
    ReduceScatter self = {sums, TAKE(arena, TensorStats, table->count), relays_create(replicas)};
    int64_t part = largest_part(&self, table->blocks / 2), tensors = 0, others = replicas->size - 1;
    for (int32_t block = 0; block < table->blocks; block++) {
        part = LARGER(part, CEIL_DIV(largest_part(&self, block), MOST_WAVES));
        tensors = LARGER(tensors, block_tensors(table, block).count);
    }
    self.inbox_room = LARGER(others * part, 1);
    // A wave of a tensor comes in at most 3 × others parts, each rounded up by less than two units.
    self.inbox = TAKE(arena, int32_t, others * (part + tensors * 3 * 2 * WAVE_UNIT));
    return self;
}

void reduce_scatter_free(ReduceScatter *self) {
    shards_free(&self->sums);
    relays_free(&self->relays);
    free(self->transfers.items);
    free(self->arrivals.items);
}

// Replicas of a shard number an element alike, and no other shard uses that number.
Accumulation reduce_scatter_tensor(const ReduceScatter *self, int32_t param) {
    const Shards *sums = &self->sums;
    int64_t first = mesh_shard(sums->mesh, sums->member) * sums->table->elements;
    return (Accumulation){.sums = sums->data[param],
                          .count = box_size(shards_box(sums, param)),
                          .first = first + sums->table->params[param].first,
                          .stats = self->stats + param};
}

static Transfer wave_of(Transfer rows, Wave wave) {
    size_t unit = WAVE_UNIT * sizeof(int32_t);
    int64_t units = (int64_t)CEIL_DIV(rows.bytes, unit);
    size_t start = (size_t)part_start(units, wave.count, wave.index) * unit;
    size_t end = SMALLER((size_t)part_start(units, wave.count, wave.index + 1) * unit, rows.bytes);
    return (Transfer){rows.peer, true, (char *)rows.data + start, end - start};
}

// Lists the same rows from each of these peers, to be added to this member's.
static void receive(ReduceScatter *self, int32_t param, Transfer rows, const int32_t *peers, size_t count) {
    if (rows.bytes == 0 || count == 0)
        return;
    Accumulation run = reduce_scatter_tensor(self, param);
    run.first += (int32_t *)rows.data - run.sums;
    run.sums = rows.data;
    run.count = (int64_t)(rows.bytes / sizeof(int32_t));
    run.terms = self->inbox + self->inbox_used;
    int64_t stride = ROUND_UP(run.count, WAVE_UNIT);
    for (size_t i = 0; i < count; i++, self->inbox_used += stride)
        PUSH(&self->transfers, (Transfer){peers[i], false, self->inbox + self->inbox_used, rows.bytes});
    PUSH(&self->arrivals, (Arrival){run, (int32_t)count, stride});
}

static void list_within_host(ReduceScatter *self, int32_t param, Wave wave) {
    const Relays *relays = &self->relays;
    for (size_t run = 0; run < relays->runs.count; run++) {
        Transfer rows = wave_of(relayed_rows(&self->sums, param, relays->runs.items[run]), wave);
        if (rows.peer == relays->group->member)
            receive(self, param, rows, relays->neighbours.items, relays->neighbours.count);
        else
            PUSH(&self->transfers, rows);
    }
}

static void list_between_hosts(ReduceScatter *self, int32_t param, Wave wave) {
    const Relays *relays = &self->relays;
    for (size_t i = 0; i < relays->far_owners.count; i++)
        PUSH(&self->transfers, wave_of(owned_rows(&self->sums, param, relays->far_owners.items[i]), wave));
    receive(self, param, wave_of(owned_rows(&self->sums, param, relays->group->member), wave),
            relays->far_relays.items, relays->far_relays.count);
}

void reduce_scatter_start(ReduceScatter *self, int32_t block) {
    Group *group = self->relays.group;
    Span near = block_tensors(self->sums.table, block), far = block_tensors(self->sums.table, block + 1);
    int64_t most_received = self->relays.most_near_parts * largest_part(self, block) +
                            (int64_t)self->relays.far_relays.count * largest_part(self, block + 1);
    for (Wave wave = {0, CEIL_DIV(most_received, self->inbox_room)}; wave.index < wave.count; wave.index++) {
        reduce_scatter_finish(self);
        for (int32_t i = near.first; i < near.first + near.count; i++)
            list_within_host(self, i, wave);
        for (int32_t i = far.first; i < far.first + far.count; i++)
            list_between_hosts(self, i, wave);
        group->ops->start(group, self->transfers.items, (int32_t)self->transfers.count);
    }
}

void reduce_scatter_finish(ReduceScatter *self) {
    Device *device = self->sums.device;
    self->relays.group->ops->finish(self->relays.group);
    for (size_t i = 0; i < self->arrivals.count; i++) {
        const Arrival *arrival = &self->arrivals.items[i];
        device->ops->add_sums(device, &arrival->run, arrival->parts, arrival->stride);
    }
    self->transfers.count = self->arrivals.count = 0;
    self->inbox_used = 0;
}
