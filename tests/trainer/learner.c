#include "tests/trainer/learner.h"

#include "model/architecture.h"

static size_t place(Learner *learner, Group *group, Arena arena) {
    int32_t tokens = learner->settings.micro_tokens;
    shards_allocate(&learner->weights, &arena);
    learner->model.angles = angles_allocate(learner->model.config, tokens, &arena);
    learner->optimizer = optimizer_allocate(&learner->weights, group, group, MOMENTS_FP32, &arena, &arena);
    learner->trainer =
        trainer_allocate(&learner->model, &learner->optimizer, tokens, tokens,
                         learner->settings.recompute ? most_recomputed(learner->model.config) : 0, &arena);
    return arena.used;
}

static void unplace(Learner *learner) {
    trainer_free(&learner->trainer);
    optimizer_free(&learner->optimizer);
}

Learner *learner_create(Device *device, Group *group, const ModelSource *source, LearnerSettings settings) {
    Learner *learner = NEW(Learner, 1);
    Mesh mesh = {.tp = 1, .dp = group->size};
    learner->settings = settings;
    learner->weights = shards_create(device, &source->table, mesh, group->member, device->operand);
    learner->model =
        (Model){device, &source->config, &learner->weights, .leaves = model_leaves(&source->config)};
    size_t bytes = place(learner, group, (Arena){0});
    unplace(learner);

    learner->memory = device->ops->allocate(device, bytes);
    REQUIRE(learner->memory);
    device->ops->fill(device, learner->memory, 0xff, bytes);
    place(learner, group, (Arena){.base = learner->memory, .capacity = bytes});
    angles_upload(&learner->model, settings.micro_tokens);
    model_source_load(source, &learner->optimizer.master, 0, NULL);
    optimizer_reset(&learner->optimizer);
    optimizer_all_gather(&learner->optimizer);
    return learner;
}

void learner_free(Learner *learner) {
    Device *device = learner->model.device;
    device->ops->wait(device);
    unplace(learner);
    shards_free(&learner->weights);
    device->ops->release(device, learner->memory);
    free(learner);
}

LossTotals learner_accumulate(Learner *learner, MicroBatchList micro) {
    const Group *group = learner->optimizer.group;
    const LearnerSettings *settings = &learner->settings;
    Objective objective = {&settings->algorithm, settings->temperature, settings->version,
                           settings->value_clip};
    LossTotals totals = {0};
    for (int32_t first = 0; first < (int32_t)micro.count; first += group->size) {
        int32_t active = SMALLER((int32_t)micro.count - first, group->size);
        MicroBatch mine = group->member < active ? micro.items[first + group->member] : (MicroBatch){0};
        loss_totals_add(&totals, trainer_round(&learner->trainer, mine, active, &objective));
    }
    return totals;
}

void download_rows(float *whole, const Shards *shards) {
    REQUIRE(shards->dtype == DTYPE_F32 && shards->mesh.tp == 1);
    for (int32_t i = 0; i < shards->table->count; i++) {
        Box box = shards_box(shards, i);
        shards->device->ops->download(shards->device,
                                      whole + box_region(box, &shards->table->params[i]).first,
                                      shards->data[i], (size_t)box_size(box) * sizeof *whole);
    }
}
