#include "tests/trainer/learner.h"

#include "trainer/dealing.h"

#include <math.h>
#include <string.h>

#include "model/architecture.h"

static size_t place(Learner *learner, Group *group, Arena arena) {
    int32_t tokens = learner->settings.micro_tokens, length = learner->settings.length;
    shards_allocate(&learner->weights, &arena);
    learner->model.angles = angles_allocate(learner->model.config, length, &arena);
    learner->optimizer = optimizer_allocate(&learner->weights, group, group, MOMENTS_FP32, &arena, &arena);
    learner->trainer =
        trainer_allocate(&learner->model, group, learner->settings.in_rounds, tokens, length,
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
    settings.length = LARGER(settings.length, settings.micro_tokens);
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
    angles_upload(&learner->model, settings.length);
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
    free(learner->ranges.items);
    free(learner);
}

// The caller frees the levels.
static Exponents try_update(Learner *learner, MicroBatchList micro, UpdateAttempt attempt,
                            LossTotals *totals) {
    Group *group = learner->optimizer.everyone;
    const LearnerSettings *settings = &learner->settings;
    Objective objective = {&settings->algorithm, settings->temperature, settings->version,
                           settings->value_clip};
    DealList deals = deal_micro_batches(micro, settings->micro_tokens,
                                        mesh_partitioned(learner->weights.mesh, settings->in_rounds));
    *totals = (LossTotals){0};
    gradient_begin(&learner->trainer.gradient, learner->ranges);
    for (const Deal *deal = deals.items; deal < deals.items + deals.count; deal++)
        if (deal->replica == group->member)
            loss_totals_add(totals,
                            trainer_add(&learner->trainer,
                                        deal->micro < 0 ? (MicroBatch){0} : micro.items[deal->micro],
                                        deal->waves, deal->is_last && attempt != ATTEMPT_PROBE, &objective));
    free(deals.items);
    Exponents levels;
    learner->report = gradient_end(&learner->trainer.gradient, group, attempt, &levels);
    return levels;
}

LossTotals learner_accumulate(Learner *learner, MicroBatchList micro) {
    LossTotals totals;
    UpdateAttempt attempt = learner->ranges.count == 0 ? ATTEMPT_PROBE : ATTEMPT_FIRST;
    do {
        bool is_probe = attempt == ATTEMPT_PROBE;
        Exponents before = learner->ranges,
                  levels = try_update(learner, is_probe ? (MicroBatchList){micro.items, 1} : micro, attempt,
                                      &totals);
        learner->ranges = is_probe                      ? ranges_from_probe(levels, (int64_t)micro.count)
                          : learner->report.must_repeat ? ranges_for_repeat(before, levels)
                                                        : ranges_follow(before, levels);
        attempt = is_probe ? ATTEMPT_FIRST : ATTEMPT_REPEAT;
        free(before.items);
        free(levels.items);
    } while (learner->report.must_repeat);
    return totals;
}

void learner_update(Learner *learner, AdamSettings settings) {
    if (isfinite(learner->report.norm))
        optimizer_update(&learner->optimizer, &learner->trainer.gradient, learner->report.norm, settings);
}

void download_rows(float *whole, const Shards *shards) {
    REQUIRE(dtype_size(shards->dtype) == sizeof *whole && shards->mesh.tp == 1);
    for (int32_t i = 0; i < shards->table->count; i++) {
        Box box = shards_box(shards, i);
        shards->device->ops->download(shards->device,
                                      whole + box_region(box, &shards->table->params[i]).first,
                                      shards->data[i], (size_t)box_size(box) * sizeof *whole);
    }
}

void download_gradient(float *whole, const Gradient *gradient) {
    const Shards *total = &gradient->total;
    download_rows(whole, total);
    for (int32_t i = 0; i < total->table->count; i++) {
        Box box = shards_box(total, i);
        float *rows = whole + box_region(box, &total->table->params[i]).first;
        for (int64_t at = 0; at < box_size(box); at++) {
            int32_t sum;
            memcpy(&sum, rows + at, sizeof sum);
            rows[at] = (float)(sum * gradient_unit(gradient, i));
        }
    }
}
