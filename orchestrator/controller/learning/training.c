#include "orchestrator/controller/learning/training.h"

#include "trainer/advantages.h"
#include "trainer/lr_schedule.h"

#include <math.h>

// A model that this step trains.
typedef struct {
    Role role;
    Learned *learned;
    LossTotals *parts; // of each micro-batch of the update in hand
    double norm;       // of its gradient
} Learner;

// Micro-batch i goes to replica i mod replicas. The last round is filled up with empty ones.
static void ask_for_update(Workers *workers, Learner *learner, int32_t item, MicroBatchList micro,
                           int32_t version) {
    int32_t replicas = workers_replicas(workers, learner->role), batches = (int32_t)micro.count,
            slots = ROUND_UP(batches, replicas);
    for (int32_t i = 0; i < slots; i++) {
        MicroBatch batch = i < batches ? micro.items[i] : (MicroBatch){0};
        Message request = {MESSAGE_TRAIN,
                           i,
                           item,
                           .role = learner->role,
                           .train = {version, SMALLER(batches - i / replicas * replicas, replicas)},
                           .episodes = batch.episodes,
                           .count = batch.count};
        workers_ask_replica(workers, i % replicas, &request);
    }
    Message request = {MESSAGE_UPDATE, -1, item, .role = learner->role,
                       .update = {learner->learned->learning_rate}};
    workers_ask_role(workers, &request);
    learner->parts = NEW(LossTotals, slots);
}

static void add_update(Learner *learner, size_t batches) {
    Learned *learned = learner->learned;
    LossTotals totals = {0};
    for (size_t i = 0; i < batches; i++)
        loss_totals_add(&totals, learner->parts[i]);
    free(learner->parts);
    if (learned->updates++ > 0)
        totals.gap_max = 0;
    loss_totals_add(&learned->totals, totals);
    learned->gradient_norm += learner->norm;
    learned->skipped_updates += !isfinite(learner->norm);
}

// Every worker gets the models' requests in one order, so pools that overlap cannot wait in a circle,
// and pools that do not work side by side.
static void update_once(Workers *workers, Learner *learners, int32_t count, MicroBatch part,
                        int32_t version) {
    MicroBatchList micro = pack_episodes(part.episodes, part.count, workers->sizes->micro_tokens);
    for (int32_t i = 0; i < count; i++)
        ask_for_update(workers, &learners[i], i, micro, version);
    for (Message answer; workers_next(workers, &answer); message_free(&answer)) {
        if (answer.tag < 0)
            learners[answer.item].norm = answer.updated.gradient_norm;
        else
            learners[answer.item].parts[answer.tag] = answer.trained;
    }
    for (int32_t i = 0; i < count; i++)
        add_update(&learners[i], micro.count);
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
            update_once(&run->workers, learners, count, rest, run->step);
            free(rest.episodes);
        }
    }
    for (int32_t i = 0; i < count; i++)
        learners[i].learned->gradient_norm /= learners[i].learned->updates;
    return learned;
}
