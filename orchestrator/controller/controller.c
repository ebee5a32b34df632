#include "orchestrator/controller/controller.h"

#include "orchestrator/controller/commands.h"
#include "orchestrator/controller/evaluator.h"
#include "orchestrator/controller/export.h"
#include "orchestrator/controller/learning/scoring.h"
#include "orchestrator/controller/placing/floors.h"
#include "orchestrator/controller/placing/replanning.h"
#include "orchestrator/controller/reporting/recorder.h"
#include "orchestrator/episodes/failures.h"
#include "orchestrator/store/failure_log.h"

#include <string.h>

// It must not move.
typedef struct {
    Run run;
    Collector collector;
    Collector gate; // the teacher's own answers; open only if it has a gate
    Evaluator evaluator;
    Checkpointer checkpointer;
    Recorder recorder;
    Placing placing;
    Commands commands;
} Controller;

// Prompts are admitted up to max_lag steps before they are trained on, which bounds every token's age.
static Episode **sample(Run *run, Collector *collector) {
    const Job *job = run->job;
    int32_t prompts = job->rollout.prompts, lag = SMALLER(job->rollout.max_lag, job->steps - run->step - 1);
    int64_t resamples = job->algorithm.dynamic_sampling ? job->algorithm.max_resamples : 0;
    run_enter(run, RUN_SAMPLING);
    Episode **samples =
        collector_sample(collector, (BatchRequest){prompts, lag * prompts, run->step, resamples * prompts});
    collector_recall_shared(collector);
    return samples;
}

static EpisodeBatch await_rewards(Run *run, Collector *collector) {
    run_enter(run, RUN_SAMPLING);
    EpisodeBatch batch = collector_finish(collector);
    failures_check(&batch, run->step + 1);
    return batch;
}

// Returns the first trainer's reply, with the most that any rank has sent.
static SyncReply sync_samplers(Run *run, Collector *collector) {
    run_enter(run, RUN_SYNCING);
    collector_recall(collector);
    workers_ask_ranks(&run->workers, run->placement.workers, &(Message){MESSAGE_SYNC});
    SyncReply synced = {0};
    int64_t most[PURPOSE_COUNT] = {0};
    for (Message answer; workers_next(&run->workers, &answer); message_free(&answer)) {
        if (answer.from.rank == run->placement.pools[ROLE_TRAINER].ranks[0])
            synced = answer.synced;
        for (Purpose purpose = 0; purpose < PURPOSE_COUNT; purpose++)
            most[purpose] = LARGER(most[purpose], answer.synced.comm_bytes[purpose]);
    }
    memcpy(synced.comm_bytes, most, sizeof most);
    return synced;
}

// The one loop of every algorithm, synchronous or not.
static void train(Controller *self) {
    Run *run = &self->run;
    while (run->step < run->job->steps && commands_run(&self->commands)) {
        replanning_move_if_it_pays(&self->placing);

        StepResult result = {run->step + 1, &run->placement};
        Episode **samples = sample(run, &self->collector);
        score_tokens(run, samples); // while the rewards are still being computed
        result.batch = await_rewards(run, &self->collector);
        score_batch(run, &result.batch, &self->gate);
        result.learned = train_on_batch(run, &result.batch);
        result.synced = sync_samplers(run, &self->collector);
        run->step++;

        json_t *metrics = recorder_describe_step(&self->recorder, &result);
        floors_add(metrics, run, &result);
        if (run_is_due(run, run->job->eval.every))
            evaluator_run(&self->evaluator, metrics);
        if (checkpointer_is_due(&self->checkpointer))
            checkpointer_begin(&self->checkpointer, metrics);
        recorder_write_step(&self->recorder, &result, metrics);
        replanning_observe(&self->placing, &result);
        checkpointer_allow_commit(&self->checkpointer);

        episode_batch_free(&result.batch);
        free(samples);
    }
}

static void begin(Controller *self, const ControllerSetup *setup) {
    const Job *job = setup->job;
    Run *run = &self->run;
    run_open(run, setup);
    collector_open(&self->collector, &run->workers, setup->train, CHANNEL_TRAIN, job->rollout.group);
    if (job->teacher.gate_samples > 0)
        collector_open(&self->gate, &run->workers, setup->train, CHANNEL_GATE, job->teacher.gate_samples);
    failure_log_begin();
    evaluator_open(&self->evaluator, run);
    recorder_open(&self->recorder, run);
    checkpointer_open(&self->checkpointer, run, &self->collector.position);
    self->placing = (Placing){run, &self->collector, &self->checkpointer, *job};
    replanning_open(&self->placing);
    commands_open(&self->commands, run, &self->checkpointer, &self->placing);
    if (run->step == 0)
        evaluator_run(&self->evaluator, NULL);
    if (job->steps == 0 && checkpointer_is_due(&self->checkpointer)) {
        checkpointer_begin(&self->checkpointer, NULL);
        checkpointer_allow_commit(&self->checkpointer);
    }
}

static void finish(Controller *self) {
    collector_close(&self->collector);
    if (self->gate.workers)
        collector_close(&self->gate);
    // The export comes after the last checkpoint, which its failure would otherwise cut short.
    checkpointer_wait(&self->checkpointer, &(Error){0});
    if (!self->run.is_stopping) {
        export_model(&self->run);
        evaluator_show_samples(&self->evaluator);
    }
    evaluator_close(&self->evaluator);
    commands_close(&self->commands);
    checkpointer_close(&self->checkpointer);
    recorder_close(&self->recorder);
    replanning_close(&self->placing);
    run_close(&self->run);
}

void controller_run(const ControllerSetup *setup) {
    Controller controller = {0};
    begin(&controller, setup);
    train(&controller);
    finish(&controller);
}
