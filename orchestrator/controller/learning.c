#include "orchestrator/controller/learning.h"

#include "trainer/advantages.h"
#include "trainer/schedule.h"

#include <math.h>

void learning_score(Collection *collection, Crew *crew) {
    if (collection->source->job->algorithm.kl == 0)
        return;
    MicroBatchList micro =
        pack_episodes(collection->episodes, collection->count, crew->outline->micro_tokens);
    for (int32_t i = 0; i < (int32_t)micro.count; i++) {
        Message request = {MESSAGE_SCORE, i, .episodes = micro.items[i].episodes,
                           .count = micro.items[i].count};
        crew_ask_replica(crew, ROLE_REFERENCE, i % crew_replicas(crew, ROLE_REFERENCE), &request);
    }
    for (Message answer; crew_next(crew, &answer); message_free(&answer)) {
        for (int32_t i = 0; i < answer.count; i++) {
            micro.items[answer.tag].episodes[i].reference_logprobs = answer.episodes[i].reference_logprobs;
            answer.episodes[i].reference_logprobs = NULL;
        }
    }
    free(micro.items);
}

// Micro-batch i goes to replica i mod replicas. The last round is filled up with empty ones.
static LossTotals accumulate_gradient(Crew *crew, Episode *episodes, int32_t count) {
    MicroBatchList micro = pack_episodes(episodes, count, crew->outline->micro_tokens);
    int32_t replicas = crew_replicas(crew, ROLE_TRAINER), batches = (int32_t)micro.count,
            slots = ROUND_UP(batches, replicas);
    for (int32_t i = 0; i < slots; i++) {
        MicroBatch batch = i < batches ? micro.items[i] : (MicroBatch){0};
        Message request = {MESSAGE_TRAIN, i, .active = SMALLER(batches - i / replicas * replicas, replicas),
                           .episodes = batch.episodes, .count = batch.count};
        crew_ask_replica(crew, ROLE_TRAINER, i % replicas, &request);
    }
    LossTotals *parts = NEW(LossTotals, slots), totals = {0};
    for (Message answer; crew_next(crew, &answer); message_free(&answer))
        parts[answer.tag] = answer.totals;
    for (int32_t i = 0; i < batches; i++)
        loss_totals_add(&totals, parts[i]);
    free(parts);
    free(micro.items);
    return totals;
}

static void update_once(Learned *learned, Crew *crew, Episode *episodes, int32_t count) {
    LossTotals totals = accumulate_gradient(crew, episodes, count);
    if (learned->updates++ > 0)
        totals.gap_max = 0;
    loss_totals_add(&learned->totals, totals);
    Message request = {MESSAGE_UPDATE, .learning_rate = learned->learning_rate};
    double norm = crew_call_trainers(crew, &request).gradient_norm;
    learned->gradient_norm += norm;
    learned->skipped_updates += !isfinite(norm);
}

Learned learning_train(Collection *collection, Crew *crew, int32_t step) {
    const Job *job = collection->source->job;
    const JobTrainer *trainer = &job->trainer;
    Schedule schedule = {trainer->schedule, trainer->lr, trainer->min_lr, trainer->warmup_steps, job->steps};
    Learned learned = {.learning_rate = schedule_rate(schedule, step)};
    assign_advantages(collection->episodes, collection->count, job->algorithm.advantage_scale,
                      job->algorithm.advantage_epsilon);
    for (int32_t epoch = 0; epoch < trainer->epochs; epoch++) {
        for (int32_t part = 0; part < trainer->updates; part++) {
            int64_t first = part_start(collection->prompt_count, trainer->updates, part);
            int64_t end = part_start(collection->prompt_count, trainer->updates, part + 1);
            Episode *episodes = collection->episodes + first * collection->group;
            int32_t count = (int32_t)(end - first) * collection->group;
            assign_weights(episodes, count, job->algorithm.aggregation, job->rollout.max_new_tokens);
            update_once(&learned, crew, episodes, count);
        }
    }
    learned.gradient_norm /= learned.updates;
    return learned;
}
