#include "orchestrator/controller/learning/learning.h"

#include "orchestrator/episodes/scoring.h"
#include "trainer/advantages.h"
#include "trainer/goals.h"
#include "trainer/schedule.h"

#include <math.h>

// The episodes of one of a step's updates.
static MicroBatch part_of(const Collection *collection, int32_t part) {
    int32_t parts = collection->source->job->trainer.updates;
    int64_t first = part_start(collection->prompt_count, parts, part);
    int64_t end = part_start(collection->prompt_count, parts, part + 1);
    return (MicroBatch){collection->episodes + first * collection->group,
                        (int32_t)(end - first) * collection->group};
}

static bool has_gate(const Job *job) {
    return job->teacher.gate_samples > 0;
}

void learning_score_early(const Job *job, Episode *const *episodes, Workers *workers) {
    int32_t all = job->rollout.prompts * job->rollout.group;
    ReadingTask tasks[] = {
        {READING_REFERENCE, episodes, job_needs_role(job, ROLE_REFERENCE) ? all : 0},
        {READING_TEACHER, episodes, job_needs_role(job, ROLE_TEACHER) && !has_gate(job) ? all : 0},
        {READING_CRITIC, episodes, job_needs_role(job, ROLE_CRITIC) ? all : 0}};
    scoring_read(workers, tasks, LENGTH(tasks));
}

static bool is_read(const Collection *collection, int32_t episode, Reading reading, int32_t step) {
    const Job *job = collection->source->job;
    if (reading == READING_TEACHER)
        return job_needs_role(job, ROLE_TEACHER) && has_gate(job) &&
               !collection->groups[episode / collection->group]->fails_gate;
    // The step's first update finds its own start, since the weights have not moved yet.
    return (job->trainer.epochs > 1 || episode >= part_of(collection, 0).count) &&
           goals_weigh_stale(&collection->episodes[episode],
                             &(Objective){&job->algorithm, .version = step - 1});
}

void learning_score_late(Collection *collection, Workers *workers, int32_t step) {
    ReadingTask tasks[] = {{READING_TEACHER}, {READING_START}};
    Episode **lists = NEW(Episode *, LENGTH(tasks) * (size_t)collection->count), **next = lists;
    for (ReadingTask *task = tasks; task < tasks + LENGTH(tasks); task++) {
        task->episodes = next;
        for (int32_t i = 0; i < collection->count; i++)
            if (is_read(collection, i, task->reading, step))
                *next++ = &collection->episodes[i];
        task->count = (int32_t)(next - task->episodes);
    }
    scoring_read(workers, tasks, LENGTH(tasks));
    free(lists);
}

// A model that this step trains.
typedef struct {
    Role role;
    Learned *learned;
    LossTotals *parts; // of each micro-batch of the update in hand
    double norm;       // of its gradient
} Learner;

// Micro-batch i goes to replica i mod replicas. The last round is filled up with empty ones.
static void ask_for_update(Workers *workers, Learner *learner, int32_t item, MicroBatchList micro,
                           int32_t step) {
    int32_t replicas = workers_replicas(workers, learner->role), batches = (int32_t)micro.count,
            slots = ROUND_UP(batches, replicas);
    for (int32_t i = 0; i < slots; i++) {
        MicroBatch batch = i < batches ? micro.items[i] : (MicroBatch){0};
        Message request = {MESSAGE_TRAIN,
                           i,
                           item,
                           .role = learner->role,
                           .step = step - 1,
                           .active = SMALLER(batches - i / replicas * replicas, replicas),
                           .episodes = batch.episodes,
                           .count = batch.count};
        workers_ask_replica(workers, learner->role, i % replicas, &request);
    }
    Message request = {MESSAGE_UPDATE, -1, item, .role = learner->role,
                       .learning_rate = learner->learned->learning_rate};
    for (int32_t replica = 0; replica < replicas; replica++)
        workers_ask_replica(workers, learner->role, replica, &request);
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
static void update_once(Workers *workers, Learner *learners, int32_t count, MicroBatch part, int32_t step) {
    MicroBatchList micro = pack_episodes(part.episodes, part.count, workers->outline->micro_tokens);
    for (int32_t i = 0; i < count; i++)
        ask_for_update(workers, &learners[i], i, micro, step);
    for (Message answer; workers_next(workers, &answer); message_free(&answer)) {
        if (answer.tag < 0)
            learners[answer.item].norm = answer.gradient_norm;
        else
            learners[answer.item].parts[answer.tag] = answer.totals;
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

UpdateResult learning_train(Collection *collection, Workers *workers, int32_t step) {
    const Job *job = collection->source->job;
    UpdateResult learned = {.policy.learning_rate = rate_at(job, job->trainer.lr, step),
                            .critic.learning_rate = rate_at(job, job->critic.lr, step)};
    Learner learners[2];
    int32_t count = 0;
    if (step > job->critic.warmup_steps)
        learners[count++] = (Learner){ROLE_TRAINER, &learned.policy};
    if (job_needs_role(job, ROLE_CRITIC))
        learners[count++] = (Learner){ROLE_CRITIC, &learned.critic};

    assign_advantages(collection->episodes, collection->count, &job->algorithm);
    for (int32_t epoch = 0; epoch < job->trainer.epochs; epoch++) {
        for (int32_t i = 0; i < job->trainer.updates; i++) {
            MicroBatch part = part_of(collection, i);
            assign_weights(part.episodes, part.count, &job->algorithm, job->rollout.max_new_tokens);
            MicroBatch rest = leave_out_inert(part, &job->algorithm, &learned.inert);
            update_once(workers, learners, count, rest, step);
            free(rest.episodes);
        }
    }
    for (int32_t i = 0; i < count; i++)
        learners[i].learned->gradient_norm /= learners[i].learned->updates;
    return learned;
}
