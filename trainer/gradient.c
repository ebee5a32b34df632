#include "trainer/gradient.h"

#include <math.h>
#include <string.h>

static Shards shards_like(const Shards *model, bool partitioned, Dtype dtype) {
    return shards_create(model->device, model->table, mesh_partitioned(model->mesh, partitioned),
                         model->member, dtype);
}

Gradient gradient_allocate(const Shards *trained, Group *replicas, bool in_rounds, Arena *arena) {
    int32_t count = trained->table->count;
    Gradient self = {shards_like(trained, false, trained->dtype), shards_like(trained, true, DTYPE_I32),
                     .ranges = {NEW(int16_t, count), count}, .in_rounds = in_rounds && replicas->size > 1};
    shards_overlay_blocks(&self.part, 0, 1, arena);
    Shards sums = shards_like(trained, false, DTYPE_I32);
    if (self.in_rounds) { // one block travels within the host while another travels between hosts
        shards_overlay_blocks(&sums, 0, 2, arena);
        shards_overlay_blocks(&sums, 1, 2, arena);
        shards_allocate(&self.total, arena);
    } else {
        shards_allocate(&sums, arena);
        for (int32_t i = 0; i < count; i++)
            self.total.data[i] = owned_rows(&sums, i, replicas->member).data;
    }
    self.reduce_scatter = reduce_scatter_allocate(sums, replicas, arena);
    return self;
}

void gradient_free(Gradient *self) {
    shards_free(&self->part);
    shards_free(&self->total);
    reduce_scatter_free(&self->reduce_scatter);
    free(self->ranges.items);
}

double gradient_unit(const Gradient *self, int32_t param) {
    return ldexp(1, self->ranges.items[param] - SUM_BITS);
}

static void clear_stats(const Gradient *self) {
    Device *device = self->part.device;
    device->ops->fill(device, self->reduce_scatter.stats, 0,
                      sizeof(TensorStats) * (size_t)self->ranges.count);
}

static void clear_block(const Shards *sums, int32_t block) {
    for (int32_t i = sums->table->block_starts[block]; i < sums->table->block_starts[block + 1]; i++)
        sums->device->ops->fill(sums->device, sums->data[i], 0,
                                (size_t)box_size(shards_box(sums, i)) * sizeof(int32_t));
}

void gradient_begin(Gradient *self, Exponents ranges) {
    if (self->is_open)
        return;
    self->is_open = true;
    self->is_reduced = self->in_rounds;
    self->passes = 0;
    for (int32_t i = 0; i < self->ranges.count; i++)
        self->ranges.items[i] = (int16_t)range_at(ranges, i);
    clear_stats(self);
    for (int32_t block = 0; self->in_rounds && block < self->total.table->blocks; block++)
        clear_block(&self->total, block);
}

static void accumulate_block(const Gradient *self, int32_t block) {
    const ParamTable *table = self->part.table;
    int32_t first = table->block_starts[block], count = table->block_starts[block + 1] - first;
    Accumulation *runs = NEW(Accumulation, count);
    for (int32_t i = 0; i < count; i++) {
        runs[i] = reduce_scatter_tensor(&self->reduce_scatter, first + i);
        runs[i].terms = self->part.data[first + i];
        runs[i].scale = (float)(1 / gradient_unit(self, first + i));
    }
    self->part.device->ops->accumulate(self->part.device, runs, count, self->in_rounds || self->passes == 0);
    free(runs);
}

// Waits for a block's last stretch. In rounds its sums are then added to the total, and make room.
static void receive_block(Gradient *self, int32_t block) {
    ReduceScatter *reduce_scatter = &self->reduce_scatter;
    const ParamTable *table = self->part.table;
    reduce_scatter_finish(reduce_scatter);
    if (!self->in_rounds || block >= table->blocks)
        return;
    for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++) {
        Accumulation run = reduce_scatter_tensor(reduce_scatter, i);
        const int32_t *rows = owned_rows(&reduce_scatter->sums, i, reduce_scatter->relays.group->member).data;
        run = (Accumulation){self->total.data[i], rows, box_size(shards_box(&self->total, i)),
                             run.first + (rows - run.sums), run.stats};
        self->part.device->ops->add_sums(self->part.device, &run, 1, 0);
    }
}

static void reduce_block(Gradient *self, int32_t block, bool has_part) {
    receive_block(self, block + 2);
    if (has_part)
        accumulate_block(self, block);
    else if (self->in_rounds || self->passes == 0)
        clear_block(&self->reduce_scatter.sums, block);
    reduce_scatter_start(&self->reduce_scatter, block);
    if (block > 0)
        return;
    receive_block(self, 1);
    reduce_scatter_start(&self->reduce_scatter, -1);
    receive_block(self, 0);
    self->is_reduced = true;
}

void gradient_add_block(Gradient *self, int32_t block, bool is_last) {
    REQUIRE(self->is_open && (self->in_rounds || !self->is_reduced));
    if (self->in_rounds || is_last)
        reduce_block(self, block, true);
    else
        accumulate_block(self, block);
    self->passes += block == 0;
}

void gradient_skip_block(Gradient *self, int32_t block) {
    REQUIRE(self->is_open);
    if (self->in_rounds)
        reduce_block(self, block, false);
}

enum { LEVEL_NOT_FINITE = INT16_MAX };

// What the device has counted, over all members and all tensors.
typedef struct {
    TensorStats stats;
    int64_t passes;
    int16_t levels[]; // [tensors]
} Summary;

static int16_t level_of(TensorStats stats, double unit) {
    float largest;
    memcpy(&largest, &(uint32_t){(uint32_t)stats.largest}, sizeof largest);
    return (int16_t)(largest == 0        ? NO_LEVEL
                     : isfinite(largest) ? ilogb(largest * unit) + 1
                                         : LEVEL_NOT_FINITE);
}

// The caller frees it.
static Summary *summarize(const Gradient *self, Group *everyone, bool is_in_units) {
    Device *device = self->part.device;
    int32_t count = self->ranges.count;
    size_t bytes = ROUND_UP(sizeof(Summary) + sizeof(int16_t) * (size_t)count, _Alignof(Summary));
    TensorStats *stats = NEW(TensorStats, count);
    device->ops->download(device, stats, self->reduce_scatter.stats, sizeof *stats * (size_t)count);
    Summary *summary = memory_zeroed(1, bytes);
    summary->passes = mesh_shard(self->part.mesh, self->part.member) == 0 ? self->passes : 0;
    for (int32_t i = 0; i < count; i++) {
        stats_add(&summary->stats, stats[i]);
        summary->levels[i] = level_of(stats[i], is_in_units ? gradient_unit(self, i) : 1);
    }
    char *all = memory_zeroed((size_t)everyone->size, bytes);
    everyone->ops->share(everyone, all, summary, bytes);
    for (int32_t member = 0; member < everyone->size; member++) {
        const Summary *other = (const Summary *)(all + (size_t)member * bytes);
        if (member == everyone->member)
            continue;
        stats_add(&summary->stats, other->stats);
        summary->passes += other->passes;
        for (int32_t i = 0; i < count; i++)
            summary->levels[i] = LARGER(summary->levels[i], other->levels[i]);
    }
    free(all);
    free(stats);
    return summary;
}

// The norm's squares are added as integers too, in one unit, which the widest range in use sets. Returns its
// exponent.
static int measure_total(const Gradient *self, const Summary *terms) {
    const Shards *total = &self->total;
    const Param *params = total->table->params;
    int exponent = LEAST_RANGE;
    for (int32_t i = 0; i < total->table->count; i++)
        if (terms->levels[i] != NO_LEVEL)
            exponent = LARGER(exponent, self->ranges.items[i] + ilogb(params[i].scale) + 1);
    clear_stats(self);
    for (int32_t i = 0; i < total->table->count; i++)
        if (terms->levels[i] != NO_LEVEL && !mesh_repeats(total->mesh, total->member, &params[i]))
            total->device->ops->stats_sums(total->device, self->reduce_scatter.stats + i, total->data[i],
                                           box_size(shards_box(total, i)),
                                           (float)ldexp(gradient_unit(self, i) * params[i].scale, -exponent));
    return exponent;
}

// Of finite terms that all fitted, and sums with no net carry.
static GradientReport judge_total(const Gradient *self, Group *everyone, UpdateAttempt attempt,
                                  const Summary *terms, int16_t *levels) {
    int exponent = measure_total(self, terms);
    Summary *total = summarize(self, everyone, true);
    GradientReport report = {ldexp(sqrt((double)stats_squares_sum(total->stats)), exponent - 31)};
    for (int32_t i = 0; i < self->ranges.count; i++) {
        int32_t range = self->ranges.items[i];
        levels[i] = LARGER(terms->levels[i], total->levels[i]);
        bool is_coarse = levels[i] != NO_LEVEL && levels[i] - (range - SUM_BITS) < LEAST_SUM_BITS;
        report.must_repeat |= is_coarse && range > LEAST_RANGE && attempt == ATTEMPT_FIRST;
    }
    free(total);
    return report;
}

GradientReport gradient_end(Gradient *self, Group *everyone, UpdateAttempt attempt, Exponents *levels) {
    REQUIRE(self->is_open);
    self->is_open = false;
    if (!self->is_reduced && attempt != ATTEMPT_PROBE)
        for (int32_t block = self->part.table->blocks - 1; block >= 0; block--)
            reduce_block(self, block, false);

    int32_t count = self->ranges.count;
    *levels = (Exponents){NEW(int16_t, count), count};
    Summary *terms = summarize(self, everyone, false);
    bool is_finite = true, has_overflowed = terms->stats.hash != 0;
    for (int32_t i = 0; i < count; i++) {
        is_finite &= terms->levels[i] != LEVEL_NOT_FINITE;
        has_overflowed |= terms->levels[i] > self->ranges.items[i];
    }
    GradientReport report = {is_finite ? 0 : NAN, attempt == ATTEMPT_PROBE || (is_finite && has_overflowed)};
    if (is_finite && !report.must_repeat)
        report = judge_total(self, everyone, attempt, terms, levels->items);
    for (int32_t i = 0; i < count && (report.must_repeat || !is_finite); i++)
        levels->items[i] =
            (int16_t)(is_finite ? level_of_any_sum(terms->levels[i], terms->passes) : NO_LEVEL);
    free(terms);
    return report;
}
