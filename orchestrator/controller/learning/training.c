#include "orchestrator/controller/learning/training.h"

#include "trainer/advantages.h"
#include "trainer/dealing.h"
#include "trainer/lr_schedule.h"

#include <math.h>

// A request to train has the number of its micro-batch as its tag, or -1.
enum { TAG_UPDATE = -2 };

// A model that this step trains.
typedef struct {
    Role role;
    Learned *learned;

    // Of the update in hand.
    Exponents *ranges; // among the run's
    bool is_done;
    UpdateAttempt attempt;
    Exponents repeat_ranges;
    LossTotals *parts; // of each micro-batch
    GradientReport report;
    Exponents levels;
} Learner;

static Exponents ranges_in_use(const Learner *learner) {
    return learner->attempt == ATTEMPT_REPEAT ? learner->repeat_ranges : *learner->ranges;
}

// A replica gets all its requests at once, since its sums lie in memory that other work would overwrite.
static void ask_for_update(Workers *workers, const Learner *learner, int32_t item, MicroBatchList micro,
                           int32_t version) {
    bool is_probe = learner->attempt == ATTEMPT_PROBE;
    if (is_probe)
        micro.count = 1;
    Bytes ranges = {ranges_in_use(learner).items, exponents_bytes(ranges_in_use(learner))};
    DealList deals = deal_micro_batches(micro, workers->sizes->micro_tokens,
                                        workers->placement->pools[learner->role].mesh);
    for (const Deal *deal = deals.items; deal < deals.items + deals.count; deal++) {
        MicroBatch batch = deal->micro < 0 ? (MicroBatch){0} : micro.items[deal->micro];
        Message request = {MESSAGE_TRAIN,
                           deal->micro,
                           item,
                           .role = learner->role,
                           .train = {version, deal->waves, deal->is_last && !is_probe},
                           .episodes = batch.episodes,
                           .count = batch.count,
                           .payload = ranges};
        workers_ask_replica(workers, deal->replica, &request);
    }
    free(deals.items);
    Message request = {MESSAGE_UPDATE,
                       TAG_UPDATE,
                       item,
                       .role = learner->role,
                       .update = {learner->learned->learning_rate, learner->attempt},
                       .payload = ranges};
    workers_ask_role(workers, &request);
}

static void take_answer(Learner *learner, const Message *answer) {
    if (answer->tag >= 0)
        learner->parts[answer->tag] = answer->trained;
    if (answer->tag != TAG_UPDATE)
        return;
    learner->report = answer->updated;
    if (answer->payload.size > 0)
        learner->levels = exponents_copy(answer->payload.data, answer->payload.size);
}

static void add_update(Learner *learner, size_t batches) {
    Learned *learned = learner->learned;
    LossTotals totals = {0};
    for (size_t i = 0; i < batches; i++)
        loss_totals_add(&totals, learner->parts[i]);
    if (learned->updates++ > 0)
        totals.gap_max = 0;
    loss_totals_add(&learned->totals, totals);
    learned->gradient_norm += learner->report.norm;
    learned->skipped_updates += !isfinite(learner->report.norm);
}

static void replace(Exponents *exponents, Exponents next) {
    free(exponents->items);
    *exponents = next;
}

static void conclude_attempt(Learner *learner, size_t batches) {
    if (learner->attempt == ATTEMPT_PROBE) {
        replace(learner->ranges, ranges_from_probe(learner->levels, (int64_t)batches));
        learner->attempt = ATTEMPT_FIRST;
    } else if (learner->report.must_repeat) {
        replace(&learner->repeat_ranges, ranges_for_repeat(ranges_in_use(learner), learner->levels));
        learner->attempt = ATTEMPT_REPEAT;
        learner->learned->repeated_updates++;
    } else {
        if (batches > 0) // or the first update with a gradient would have no probe
            replace(learner->ranges, ranges_follow(*learner->ranges, learner->levels));
        add_update(learner, batches);
        learner->is_done = true;
    }
    replace(&learner->levels, (Exponents){0});
}

// Every worker gets the models' requests in one order, so pools that overlap cannot wait in a circle,
// and pools that do not work side by side. Returns whether all are done.
static bool attempt_update(Workers *workers, Learner *learners, int32_t count, MicroBatchList micro,
                           int32_t version) {
    for (int32_t i = 0; i < count; i++)
        if (!learners[i].is_done)
            ask_for_update(workers, &learners[i], i, micro, version);
    for (Message answer; workers_next(workers, &answer); message_free(&answer))
        take_answer(&learners[answer.item], &answer);
    bool are_done = true;
    for (int32_t i = 0; i < count; i++) {
        if (!learners[i].is_done)
            conclude_attempt(&learners[i], micro.count);
        are_done &= learners[i].is_done;
    }
    return are_done;
}

static RangeSet range_set_for(Role role, MicroBatch part) {
    if (role == ROLE_CRITIC)
        return RANGES_CRITIC;
    for (int32_t i = 0; i < part.count; i++)
        if (episode_has_advantage(&part.episodes[i]))
            return RANGES_POLICY;
    return RANGES_FLAT_POLICY;
}

static void update_once(Run *run, Learner *learners, int32_t count, MicroBatch part) {
    Workers *workers = &run->workers;
    MicroBatchList micro = pack_episodes(part.episodes, part.count, workers->sizes->micro_tokens);
    for (Learner *learner = learners; learner < learners + count; learner++) {
        Exponents *ranges = &run->gradient_ranges[range_set_for(learner->role, part)];
        bool needs_probe = ranges->count == 0 && micro.count > 0;
        *learner = (Learner){learner->role, learner->learned, ranges,
                             .attempt = needs_probe ? ATTEMPT_PROBE : ATTEMPT_FIRST,
                             .parts = NEW(LossTotals, micro.count)};
    }
    while (!attempt_update(workers, learners, count, micro, run->step))
        continue;
    for (Learner *learner = learners; learner < learners + count; learner++) {
        free(learner->parts);
        free(learner->repeat_ranges.items);
    }
    free(micro.items);
}

// The other episodes are borrowed, in an array that the caller frees.
static MicroBatch leave_out_inert(MicroBatch part, const Algorithm *algorithm, Inert *inert) {
    MicroBatch rest = {NEW(Episode, part.count)};
    for (const Episode *episode = part.episodes; episode < part.episodes + part.count; episode++) {
        if (!episode_is_inert(episode, algorithm)) {
            rest.episodes[rest.count++] = *episode;
            continue;
        }
        inert->samples++;
        inert->tokens += episode_sampled_length(episode);
        inert->entropy += episode->entropy;
    }
    return rest;
}

// The critic's schedule has the shape of the policy's.
static double rate_at(const Job *job, double peak, int32_t step) {
    const JobTrainer *trainer = &job->trainer;
    double floor = peak == trainer->lr ? trainer->min_lr
                   : trainer->lr > 0   ? trainer->min_lr / trainer->lr * peak
                                       : 0;
    return schedule_rate((Schedule){trainer->schedule, peak, floor, trainer->warmup_steps, job->steps}, step);
}

UpdateResult train_on_batch(Run *run, EpisodeBatch *batch) {
    run_enter(run, RUN_TRAINING);
    const Job *job = run->job;
    int32_t step = run->step + 1;
    UpdateResult learned = {.policy.learning_rate = rate_at(job, job->trainer.lr, step),
                            .critic.learning_rate = rate_at(job, job->critic.lr, step)};
    Learner learners[2];
    int32_t count = 0;
    if (step > job->critic.warmup_steps)
        learners[count++] = (Learner){ROLE_TRAINER, &learned.policy};
    if (job_needs_role(job, ROLE_CRITIC))
        learners[count++] = (Learner){ROLE_CRITIC, &learned.critic};

    assign_advantages(batch->episodes, batch->count, &job->algorithm);
    for (int32_t epoch = 0; epoch < job->trainer.epochs; epoch++) {
        for (int32_t i = 0; i < job->trainer.updates; i++) {
            MicroBatch part = episode_batch_part(batch, job->trainer.updates, i);
            assign_weights(part.episodes, part.count, &job->algorithm, job->rollout.max_new_tokens);
            MicroBatch rest = leave_out_inert(part, &job->algorithm, &learned.inert);
            update_once(run, learners, count, rest);
            free(rest.episodes);
        }
    }
    for (int32_t i = 0; i < count; i++)
        learners[i].learned->gradient_norm /= learners[i].learned->updates;
    return learned;
}
