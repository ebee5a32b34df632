#include "trainer/optimizer.h"

#include "base/memory.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

static Mesh partitioned(Mesh mesh) {
    mesh.partitioned = true;
    return mesh;
}

Transfer owned_rows(const Shards *whole, int32_t param, int32_t replica) {
    int32_t member = mesh_peer(whole->mesh, whole->member, AXIS_DP, replica);
    Box all = shards_box(whole, param);
    Box owned = mesh_box(partitioned(whole->mesh), member, &whole->table->params[param]);
    size_t row_bytes = (size_t)all.cols * dtype_size(whole->dtype);
    char *data = whole->data[param]; // NULL in a dry run
    return (Transfer){.peer = replica,
                      .data = data ? data + (size_t)(owned.row - all.row) * row_bytes : NULL,
                      .bytes = (size_t)owned.rows * row_bytes};
}

Optimizer optimizer_allocate(const Shards *weights, Group *replicas, Group *everyone, MomentFormat moments,
                             Arena *arena, Arena *state) {
    Optimizer optimizer = {
        .group = replicas, .everyone = everyone, .weights = weights, .stats = TAKE(arena, TensorStats, 1)};
    Shards *sets[] = {&optimizer.master, &optimizer.first_moment, &optimizer.second_moment,
                      &optimizer.gradient};
    bool in_bytes = moments == MOMENTS_8BIT;
    Dtype dtypes[] = {DTYPE_F32, in_bytes ? DTYPE_SIGNED8 : DTYPE_F32, in_bytes ? DTYPE_UNSIGNED8 : DTYPE_F32,
                      DTYPE_F32};
    bool shares_master = weights->dtype == DTYPE_F32;
    for (size_t i = 0; i < LENGTH(sets); i++) {
        *sets[i] = shards_create(weights->device, weights->table, partitioned(weights->mesh), weights->member,
                                 dtypes[i]);
        if (sets[i] != &optimizer.master || !shares_master)
            shards_allocate(sets[i], sets[i] == &optimizer.gradient ? arena : state);
    }
    for (int32_t i = 0; shares_master && i < weights->table->count; i++)
        optimizer.master.data[i] = owned_rows(weights, i, replicas->member).data;
    return optimizer;
}

void optimizer_free(Optimizer *optimizer) {
    shards_free(&optimizer->master);
    shards_free(&optimizer->first_moment);
    shards_free(&optimizer->second_moment);
    shards_free(&optimizer->gradient);
}

static int64_t size_of(const Shards *shards, int32_t param) {
    return box_size(shards_box(shards, param));
}

static void clear(const Shards *shards) {
    for (int32_t i = 0; i < shards->table->count; i++)
        shards->device->ops->fill(shards->device, shards->data[i], 0,
                                  (size_t)size_of(shards, i) * dtype_size(shards->dtype));
}

void optimizer_reset(Optimizer *optimizer) {
    clear(&optimizer->first_moment);
    clear(&optimizer->second_moment);
    clear(&optimizer->gradient);
    optimizer->updates = 0;
}

static void gather_weights(const Optimizer *optimizer) {
    Group *group = optimizer->group;
    const ParamTable *table = optimizer->weights->table;
    VECTOR(Transfer) transfers = {0};
    for (int32_t block = 0; block < table->blocks; block++) {
        transfers.count = 0;
        for (int32_t i = table->block_starts[block]; i < table->block_starts[block + 1]; i++) {
            Transfer mine = owned_rows(optimizer->weights, i, group->member);
            for (int32_t peer = 0; peer < group->size; peer++) {
                if (peer == group->member)
                    continue;
                PUSH(&transfers, (Transfer){peer, true, mine.data, mine.bytes});
                PUSH(&transfers, owned_rows(optimizer->weights, i, peer));
            }
        }
        group->ops->start(group, transfers.items, (int32_t)transfers.count);
    }
    group->ops->finish(group);
    free(transfers.items);
}

void optimizer_all_gather(Optimizer *optimizer) {
    optimizer->has_hash = false;
    const Shards *master = &optimizer->master;
    for (int32_t i = 0; i < master->table->count; i++) {
        void *weights = owned_rows(optimizer->weights, i, optimizer->group->member).data;
        master->device->ops->narrow(master->device, weights, master->data[i], size_of(master, i));
    }
    gather_weights(optimizer);
}

static TensorStats join_stats(Group *group, TensorStats mine) {
    TensorStats *all = NEW(TensorStats, group->size), total = {0};
    group->ops->share(group, all, &mine, sizeof mine);
    for (int32_t i = 0; i < group->size; i++) {
        total.largest = LARGER(total.largest, all[i].largest);
        stats_add_squares(&total, stats_squares_sum(all[i]));
        total.hash += all[i].hash;
    }
    free(all);
    return total;
}

static TensorStats collect_stats(const Optimizer *optimizer) {
    Device *device = optimizer->master.device;
    TensorStats mine;
    device->ops->download(device, &mine, optimizer->stats, sizeof mine);
    return join_stats(optimizer->everyone, mine);
}

static double largest_scale(const ParamTable *table) {
    double largest = 1;
    for (int32_t i = 0; i < table->count; i++)
        largest = fmax(largest, table->params[i].scale);
    return largest;
}

// The squares are added as integers, in units that the largest element sets, so the norm is the
// same however the gradient is sharded.
static double gradient_norm(const Optimizer *optimizer) {
    const Shards *gradient = &optimizer->gradient;
    Device *device = gradient->device;
    device->ops->fill(device, optimizer->stats, 0, sizeof(TensorStats));
    for (int32_t i = 0; i < gradient->table->count; i++)
        device->ops->stats_largest(device, optimizer->stats, gradient->data[i], size_of(gradient, i));
    uint32_t bits = (uint32_t)collect_stats(optimizer).largest;
    float largest;
    memcpy(&largest, &bits, sizeof largest);
    if (!isfinite(largest) || largest == 0)
        return largest;

    int exponent;
    frexp(largest * largest_scale(gradient->table), &exponent);
    exponent = LARGER(exponent, -126); // so that the scale is finite
    for (int32_t i = 0; i < gradient->table->count; i++)
        if (!mesh_repeats(gradient->mesh, gradient->member, &gradient->table->params[i]))
            device->ops->stats_squares(device, optimizer->stats, gradient->data[i], size_of(gradient, i),
                                       (float)ldexp(gradient->table->params[i].scale, -exponent));
    return ldexp(sqrt((double)stats_squares_sum(collect_stats(optimizer))), exponent - 31);
}

static AdamStep adam_step(AdamSettings settings, const Param *param, int64_t update, double norm) {
    double rate = settings.learning_rate * (param->factor == FACTOR_B ? settings.b_rate_ratio : 1);
    double clip = settings.clip_norm > 0 ? fmin(1, settings.clip_norm / (norm + 1e-6)) : 1;
    return (AdamStep){
        .gradient_scale = (float)(clip * param->scale),
        .one_minus_beta1 = (float)(1 - settings.beta1),
        .one_minus_beta2 = (float)(1 - settings.beta2),
        .step_size = (float)(rate * param->scale / (1 - pow(settings.beta1, (double)update))),
        .second_correction = (float)(1 / sqrt(1 - pow(settings.beta2, (double)update))),
        .epsilon = (float)settings.epsilon,
        .decay = (float)(rate * settings.weight_decay),
        .rounding_key = random_at(STREAM_ROUNDING, (uint64_t)update),
    };
}

static AdamState adam_state(const Optimizer *optimizer, int32_t index) {
    const Shards *master = &optimizer->master;
    const Param *param = &master->table->params[index];
    bool is_repeat = mesh_repeats(master->mesh, master->member, param);
    return (AdamState){.region = box_region(shards_box(master, index), param),
                       .master = master->data[index],
                       .first_moment = optimizer->first_moment.data[index],
                       .second_moment = optimizer->second_moment.data[index],
                       .gradient = optimizer->gradient.data[index],
                       .weights = owned_rows(optimizer->weights, index, optimizer->group->member).data,
                       .stats = is_repeat ? NULL : optimizer->stats,
                       .has_byte_moments = optimizer->first_moment.dtype != DTYPE_F32};
}

static void apply_gradient(Optimizer *optimizer, AdamSettings settings, double norm) {
    Device *device = optimizer->master.device;
    const ParamTable *table = optimizer->master.table;
    optimizer->updates++;
    device->ops->fill(device, optimizer->stats, 0, sizeof(TensorStats));
    for (int32_t i = 0; i < table->count; i++) {
        AdamState state = adam_state(optimizer, i);
        device->ops->adamw(device, &state, adam_step(settings, &table->params[i], optimizer->updates, norm));
    }
    gather_weights(optimizer);
    device->ops->download(device, &optimizer->hash, &optimizer->stats->hash, sizeof optimizer->hash);
    optimizer->has_hash = true;
}

double optimizer_update(Optimizer *optimizer, AdamSettings settings) {
    double norm = gradient_norm(optimizer);
    if (isfinite(norm))
        apply_gradient(optimizer, settings, norm);
    else
        clear(&optimizer->gradient);
    return norm;
}

uint64_t optimizer_weights_hash(const Optimizer *optimizer) {
    uint64_t mine = optimizer->has_hash ? optimizer->hash : shards_hash(&optimizer->master, optimizer->stats);
    return join_stats(optimizer->everyone, (TensorStats){.hash = mine}).hash;
}
