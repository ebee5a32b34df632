#include "orchestrator/controller/learning/scoring.h"

#include "orchestrator/controller/learning/reward_model.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/episodes/forward_only.h"
#include "trainer/advantages.h"
#include "trainer/loss_inputs.h"

static bool has_gate(const Job *job) {
    return job->teacher.gate_samples > 0;
}

void score_tokens(Run *run, Episode *const *samples) {
    const Job *job = run->job;
    run_enter(run, RUN_SCORING);
    int32_t all = job->rollout.prompts * job->rollout.group;
    ForwardTask tasks[] = {
        {OUTPUT_REFERENCE_LOGPROBS, samples, job_needs_role(job, ROLE_REFERENCE) ? all : 0},
        {OUTPUT_TEACHER_LOGPROBS, samples, job_needs_role(job, ROLE_TEACHER) && !has_gate(job) ? all : 0},
        {OUTPUT_VALUES, samples, job_needs_role(job, ROLE_CRITIC) ? all : 0}};
    forward_only(&run->workers, tasks, LENGTH(tasks));
}

static bool all_rank_last(const Episode *episodes, int32_t count) {
    bool all = true;
    for (int32_t i = 0; i < count; i++)
        all &= episodes[i].ranks_last;
    return all;
}

// The teacher answers each prompt, and teaches only those that it does well on.
// No prompt is dropped in distillation, so a step's prompts are neighbours in their source.
static void apply_gate(Collector *teacher, EpisodeBatch *batch, int32_t step) {
    teacher->position = batch->groups[0]->position;
    EpisodeBatch answers = collector_collect(teacher, (BatchRequest){batch->prompt_count});
    collector_recall(teacher);
    failures_warn(&answers, step, "answers of the teacher");
    reward_model_score(&answers, teacher->workers);
    if (batch->job->env.on_failure == JOB_FAILURE_LOWEST)
        failures_settle_measured(&answers);
    for (int32_t i = 0; i < answers.prompt_count; i++) {
        REQUIRE(answers.groups[i]->position == batch->groups[i]->position);
        const Episode *own = answers.episodes + (int64_t)i * answers.group;
        double reward = reward_spread(own, answers.group).mean;
        batch->groups[i]->fails_gate =
            !(reward >= batch->job->teacher.gate_threshold) || all_rank_last(own, answers.group);
    }
    episode_batch_free(&answers);
}

static bool passed_gate(const EpisodeBatch *batch, int32_t episode) {
    return job_needs_role(batch->job, ROLE_TEACHER) && has_gate(batch->job) &&
           !batch->groups[episode / batch->group]->fails_gate;
}

// The step's first update finds its own start, since the weights have not moved yet.
static bool needs_start_logprobs(const EpisodeBatch *batch, int32_t episode, int32_t version) {
    const Job *job = batch->job;
    return (job->trainer.epochs > 1 || episode >= episode_batch_part(batch, job->trainer.updates, 0).count) &&
           episode_has_stale_weights(&batch->episodes[episode],
                                     &(Objective){&job->algorithm, .version = version});
}

void score_batch(Run *run, EpisodeBatch *batch, Collector *gate) {
    run_enter(run, RUN_SCORING);
    reward_model_score(batch, &run->workers);
    failures_settle(batch);
    if (has_gate(run->job))
        apply_gate(gate, batch, run->step + 1);
    VECTOR(Episode *) taught = {0}, stale = {0};
    for (int32_t i = 0; i < batch->count; i++) {
        if (passed_gate(batch, i))
            PUSH(&taught, &batch->episodes[i]);
        if (needs_start_logprobs(batch, i, run->step))
            PUSH(&stale, &batch->episodes[i]);
    }
    ForwardTask tasks[] = {{OUTPUT_TEACHER_LOGPROBS, taught.items, (int32_t)taught.count},
                           {OUTPUT_START_LOGPROBS, stale.items, (int32_t)stale.count}};
    forward_only(&run->workers, tasks, LENGTH(tasks));
    free(taught.items);
    free(stale.items);
}
