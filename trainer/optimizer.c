#include "trainer/optimizer.h"

#include "base/memory.h"
#include "base/random.h"

#include <math.h>

Optimizer optimizer_allocate(const Shards *weights, Group *replicas, Group *everyone, MomentFormat moments,
                             Arena *arena, Arena *state) {
    Optimizer optimizer = {relays_create(replicas), everyone, weights, .stats = TAKE(arena, TensorStats, 1)};
    Shards *sets[] = {&optimizer.master, &optimizer.first_moment, &optimizer.second_moment};
    bool in_bytes = moments == MOMENTS_8BIT;
    Dtype dtypes[] = {DTYPE_F32, in_bytes ? DTYPE_SIGNED8 : DTYPE_F32,
                      in_bytes ? DTYPE_UNSIGNED8 : DTYPE_F32};
    bool shares_master = weights->dtype == DTYPE_F32;
    for (size_t i = 0; i < LENGTH(sets); i++) {
        *sets[i] = shards_create(weights->device, weights->table, mesh_partitioned(weights->mesh, true),
                                 weights->member, dtypes[i]);
        if (sets[i] != &optimizer.master || !shares_master)
            shards_allocate(sets[i], state);
    }
    for (int32_t i = 0; shares_master && i < weights->table->count; i++)
        optimizer.master.data[i] = owned_rows(weights, i, replicas->member).data;
    return optimizer;
}

void optimizer_free(Optimizer *optimizer) {
    shards_free(&optimizer->master);
    shards_free(&optimizer->first_moment);
    shards_free(&optimizer->second_moment);
    relays_free(&optimizer->replicas);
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
    optimizer->updates = 0;
}

static void *owned_weights(const Optimizer *optimizer, int32_t param) {
    return owned_rows(optimizer->weights, param, optimizer->replicas.group->member).data;
}

static void gather_weights(const Optimizer *optimizer) {
    if (optimizer->weights->mesh.partitioned)
        return;
    for (int32_t block = 0; block < optimizer->weights->table->blocks; block++)
        all_gather_block(optimizer->weights, &optimizer->replicas, block);
    optimizer->replicas.group->ops->finish(optimizer->replicas.group);
}

void optimizer_all_gather(Optimizer *optimizer) {
    optimizer->has_hash = false;
    const Shards *master = &optimizer->master;
    for (int32_t i = 0; i < master->table->count; i++)
        master->device->ops->narrow(master->device, owned_weights(optimizer, i), master->data[i],
                                    size_of(master, i));
    gather_weights(optimizer);
}

static AdamStep adam_step(AdamSettings settings, const Param *param, int64_t update, double norm,
                          double unit) {
    double rate = settings.learning_rate * (param->factor == FACTOR_B ? settings.b_rate_ratio : 1);
    double clip = settings.clip_norm > 0 ? fmin(1, settings.clip_norm / (norm + 1e-6)) : 1;
    return (AdamStep){
        .gradient_scale = (float)(clip * param->scale * unit),
        .one_minus_beta1 = (float)(1 - settings.beta1),
        .one_minus_beta2 = (float)(1 - settings.beta2),
        .step_size = (float)(rate * param->scale / (1 - pow(settings.beta1, (double)update))),
        .second_correction = (float)(1 / sqrt(1 - pow(settings.beta2, (double)update))),
        .epsilon = (float)settings.epsilon,
        .decay = (float)(rate * settings.weight_decay),
        .rounding_key = random_at(STREAM_ROUNDING, (uint64_t)update),
    };
}

static AdamState adam_state(const Optimizer *optimizer, const Gradient *gradient, int32_t index) {
    const Shards *master = &optimizer->master;
    const Param *param = &master->table->params[index];
    bool is_repeat = mesh_repeats(master->mesh, master->member, param);
    return (AdamState){.region = box_region(shards_box(master, index), param),
                       .master = master->data[index],
                       .first_moment = optimizer->first_moment.data[index],
                       .second_moment = optimizer->second_moment.data[index],
                       .gradient = gradient->total.data[index],
                       .weights = owned_weights(optimizer, index),
                       .stats = is_repeat ? NULL : optimizer->stats,
                       .has_byte_moments = optimizer->first_moment.dtype != DTYPE_F32};
}

void optimizer_update(Optimizer *optimizer, const Gradient *gradient, double norm, AdamSettings settings) {
    Device *device = optimizer->master.device;
    const ParamTable *table = optimizer->master.table;
    optimizer->updates++;
    device->ops->fill(device, optimizer->stats, 0, sizeof(TensorStats));
    for (int32_t i = 0; i < table->count; i++) {
        AdamState state = adam_state(optimizer, gradient, i);
        device->ops->adamw(
            device, &state,
            adam_step(settings, &table->params[i], optimizer->updates, norm, gradient_unit(gradient, i)));
    }
    gather_weights(optimizer);
    device->ops->download(device, &optimizer->hash, &optimizer->stats->hash, sizeof optimizer->hash);
    optimizer->has_hash = true;
}

uint64_t optimizer_weights_hash(const Optimizer *optimizer) {
    Group *everyone = optimizer->everyone;
    uint64_t mine = optimizer->has_hash ? optimizer->hash : shards_hash(&optimizer->master, optimizer->stats);
    uint64_t *all = NEW(uint64_t, everyone->size), hash = 0;
    everyone->ops->share(everyone, all, &mine, sizeof mine);
    for (int32_t i = 0; i < everyone->size; i++)
        hash += all[i];
    free(all);
    return hash;
}
