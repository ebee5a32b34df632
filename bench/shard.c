// Times rank 0's shard of a job alone on the device, with groups that move nothing: a micro-batch's forward
// and backward pass, and decoding at a few batch sizes. It prints a line of JSON for each, which
// bench/shard.py makes a table of.
//
//     bench_shard JOB.yaml [key=value ...]
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "orchestrator/planner/cost/floor.h"
#include "orchestrator/planner/profile.h"
#include "orchestrator/planner/survey.h"
#include "orchestrator/spec/job_file.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { TRAINING_REPEATS = 3, DECODING_REPEATS = 16, DECODING_WARM_UP = 4 };

// What an H100 reaches in a large GEMM, and in a copy.
static const Peaks burst = {798e12, 3.0e12};

// A GPU multiplies zeros faster than other numbers. So while this is set, before anything is timed, each
// buffer that a peer would fill gets what was to be sent to that peer.
static Device *echoing;

static void echo(Device *device, Transfer to, Transfer from) {
    int64_t size = (int64_t)(SMALLER(to.bytes, from.bytes) / dtype_size(device->operand));
    if (size > 0 && to.data != from.data)
        device->ops->copy_boxes(
            device, &(BoxCopy){to.data, from.data, 1, size, size, size, device->operand, device->operand}, 1);
}

static void start(Group *group, const Transfer *transfers, int32_t count) {
    (void)group;
    for (const Transfer *to = transfers; echoing && to < transfers + count; to++)
        for (const Transfer *from = transfers; !to->is_send && from < transfers + count; from++)
            if (from->is_send && from->peer == to->peer)
                echo(echoing, *to, *from);
}

static void finish(Group *group) {
    (void)group;
}

static void share(Group *group, void *all, const void *mine, size_t bytes) {
    for (int32_t member = 0; member < group->size; member++)
        memmove((char *)all + member * bytes, mine, bytes);
}

static Groups stand_in_groups(const Placement *placement) {
    static GroupOps ops = {.start = start, .finish = finish, .share = share};
    Groups groups = groups_for_dry_run(placement, 0);
    for (size_t i = 0; i < groups.open.count; i++) {
        ops.close = groups.open.items[i].group->ops->close;
        groups.open.items[i].group->ops = &ops;
    }
    return groups;
}

static bool open_worker(Worker *worker, Error *error) {
    Device *device = worker->device;
    size_t free_bytes = device->ops->free_bytes(device);
    Budget budget = {free_bytes - SMALLER((size_t)RESERVED_BYTES, free_bytes), SIZE_MAX};
    if (!worker_plan_memory(worker, budget, error) || !worker_allocate(worker, error))
        return false;
    device->ops->fill(device, worker->memory, 0, worker->plan.total_bytes - worker->plan.model_bytes);
    model_source_load(&worker->assets->source, &worker->weights[ROLE_TRAINER], 0, worker_scratch(worker));
    optimizer_reset(&worker->optimizers[ROLE_TRAINER]);
    return true;
}

// Whole groups of random tokens.
static Episode *make_episodes(const Worker *worker, int32_t count, int32_t completion_length) {
    int32_t length = worker->sizes->longest_prompt, *prompt = NEW(int32_t, length);
    uint64_t vocab = (uint64_t)worker->assets->source.config.vocab;
    Episode *episodes = NEW(Episode, count);
    for (int32_t i = 0; i < count; i++) {
        int32_t group = i / worker->job->rollout.group;
        for (int32_t at = 0; at < length; at++)
            prompt[at] = (int32_t)(random_at(random_at(1, group), at) % vocab);
        episodes[i] = episode_create(i, group, prompt, length);
        for (int32_t at = 0; at < completion_length; at++)
            episode_append(&episodes[i], (int32_t)(random_at(random_at(2, i), at) % vocab), -12, 0);
        episodes[i].advantage = i % 2 ? 1 : -1;
        episodes[i].weight = 1.0F / (float)(count * completion_length);
    }
    free(prompt);
    return episodes;
}

typedef struct {
    double began, ended; // in Unix time, as the kernel recorder has it
    int32_t repeats;
} Timing;

static double idle_time(Device *device) {
    device->ops->wait(device);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static Shard shard_of(const Worker *worker, DeviceType type) {
    PlannerInput input = {worker->job, worker->assets, worker->sizes, worker->placement};
    RoleProfile profile = role_profile(input, ROLE_TRAINER);
    return shard_alone(&profile, worker->placement->pools[ROLE_TRAINER].mesh.tp, &type);
}

static void report(const char *name, Timing timing, double floor, double burst_floor, double forecast) {
    printf("{\"name\": \"%s\", \"began\": %.6f, \"ended\": %.6f, \"repeats\": %d, \"floor\": %g, "
           "\"burst_floor\": %g, \"forecast\": %g}\n",
           name, timing.began, timing.ended, timing.repeats, isfinite(floor) ? floor : 0, burst_floor,
           forecast);
    fflush(stdout);
}

static void train(Worker *worker, MicroBatch micro) {
    Objective objective = {&worker->job->algorithm, 1};
    Trainer *trainer = &worker->trainers[ROLE_TRAINER];
    gradient_begin(&trainer->gradient, (Exponents){0});
    trainer_add(trainer, micro, 1, false, &objective);
}

static void time_training(Worker *worker, const Shard *shard, Peaks peaks, int32_t samples) {
    Episode *episodes = make_episodes(worker, samples, worker->job->rollout.max_new_tokens);
    MicroBatchList list = pack_episodes(episodes, samples, worker->sizes->micro_tokens);
    MicroBatch micro = list.items[0];
    echoing = worker->device;
    train(worker, micro);
    echoing = NULL;
    Timing timing = {idle_time(worker->device), .repeats = TRAINING_REPEATS};
    for (int32_t i = 0; i < timing.repeats; i++)
        train(worker, micro);
    timing.ended = idle_time(worker->device);
    Workload work = {.group = 1, .lengths = lengths_at_most(worker->job, episodes->prompt_length)};
    Volume volume = packed_volume(&work, (double)episodes[micro.count - 1].group + 1, micro.count, 1);
    int32_t recomputed = worker->plan.recomputed[ROLE_TRAINER];
    char *name = string_format("training %.0f tokens, %d layers recomputed", volume.rows, recomputed);
    report(name, timing, 3 * floor_forward(shard->config, shard->kind, peaks, volume) / shard->tp,
           3 * floor_forward(shard->config, shard->kind, burst, volume) / shard->tp,
           learning_seconds(shard, (double)recomputed / most_recomputed(shard->config), volume));
    free(name);
    free(list.items);
    episodes_free(episodes, samples);
}

static void time_batch(Generation *run, const Shard *shard, Peaks peaks, const Episode *episodes,
                       int32_t count) {
    Device *device = run->engine->model->device;
    for (int32_t i = 0; i < DECODING_WARM_UP; i++)
        generation_step(run);
    Timing timing = {idle_time(device), .repeats = DECODING_REPEATS};
    for (int32_t i = 0; i < timing.repeats; i++)
        generation_step(run);
    timing.ended = idle_time(device);
    if (run->scheduler.draws.count != (size_t)count)
        log_warning("only %zu of %d sequences were decoding", run->scheduler.draws.count, count);
    double prompt = episodes->prompt_length, own = 0;
    for (int32_t i = 0; i < count; i++)
        own += episodes[i].completion_length - timing.repeats / 2.0;
    Volume volume = {1, count, count, count * prompt + own,
                     (double)(episodes[count - 1].group + 1) * prompt + own};
    char *name = string_format("decoding %d sequences of %.0f tokens", count, volume.pairs / count);
    report(name, timing, floor_decoding(shard->config, shard->kind, peaks, volume) / shard->tp,
           floor_decoding(shard->config, shard->kind, burst, volume) / shard->tp,
           decoding_seconds(pass_cost_forward(shard), volume));
    free(name);
}

// The samples are half done. After each batch size, three quarters of them end.
static void time_decoding(Worker *worker, const Shard *shard, Peaks peaks, int32_t samples) {
    int32_t done = worker->job->rollout.max_new_tokens / 2;
    Episode *episodes = make_episodes(worker, samples, done);
    Generation run;
    generation_begin(&run, &worker->engines[ROLE_ROLLOUT],
                     (Sampling){.temperature = 1,
                                .keep = {.top_p = 1},
                                .max_new_tokens = worker->job->rollout.max_new_tokens},
                     (SamplingHooks){0});
    generation_add(&run, episodes, samples);
    // Echoes in a batch that only decodes would be recorded in its graph.
    for (echoing = worker->device; episodes[samples - 1].completion_length == done && generation_step(&run);)
        echoing = NULL;
    for (int32_t count = samples; count > 0; count /= 4) {
        time_batch(&run, shard, peaks, episodes, count);
        for (int32_t i = count / 4; i < count; i++)
            episodes[i].ending = ENDING_LENGTH;
    }
    generation_end(&run);
    episodes_free(episodes, samples);
}

static bool time_shard(Worker *worker, Error *error) {
    bool is_sliced =
        job_sizes_scored_length(worker->sizes, worker->job, ROLE_TRAINER) - 1 > worker->sizes->micro_tokens;
    bool ok =
        is_sliced ? error_set(error, "a sample must fit trainer.micro_tokens") : open_worker(worker, error);
    DeviceType type = survey_by_name(worker->device).type;
    Shard shard = shard_of(worker, type);
    const JobRollout *rollout = &worker->job->rollout;
    int32_t samples =
        CEIL_DIV(rollout->prompts, worker->placement->pools[ROLE_ROLLOUT].mesh.dp) * rollout->group;
    if (ok) {
        log_info("on %s", worker->device->name);
        time_training(worker, &shard, type.peaks, samples);
        time_decoding(worker, &shard, type.peaks,
                      SMALLER(samples, worker->plan.limits[ROLE_ROLLOUT].sequences));
    }
    worker_free(worker);
    return ok;
}

// The sampler computes with the trainer's weights, and there is no other role.
static bool time_job(Job *job, const Assets *assets, Error *error) {
    job->algorithm.kl = 0;
    job->placement.kind = JOB_PLACEMENT_COLOCATED;
    job->rollout.tp = job->trainer.tp;
    DeviceKind kind = job_device_kind(job->device);
    int32_t ranks = placement_least_ranks(job);
    Prompts train = {job, assets, PROMPTS_TRAIN, .longest = job->task.length},
            eval = {job, assets, PROMPTS_EVAL};
    JobSizes sizes;
    Placement placement;
    if (job->task.kind != TASK_RANDOM || job->lora.rank > 0 || job->algorithm.name != ALGORITHM_GRPO)
        return error_set(error, "the job must train all weights by GRPO on the task `random`");
    if (!job_sizes_make(&sizes, &train, &eval, kind, ranks, error) ||
        !placement_make(&placement, job, assets_configs(assets), kind, ranks, error))
        return false;
    Device *device = device_open((DeviceRequest){kind, 0, 1, job->numerics == JOB_NUMERICS_EXACT}, error);
    Worker worker = {job, assets, &sizes, &placement, 0, device, stand_in_groups(&placement)};
    bool ok = device && time_shard(&worker, error);
    groups_close(&worker.groups);
    if (device)
        device->ops->close(device);
    placement_free(&placement);
    return ok;
}

int main(int argc, char **argv) {
    Job job;
    Assets assets = {0};
    Error error = {"usage: bench_shard JOB.yaml [key=value ...]"};
    if (argc < 2 || !job_load(&job, argv[1], argv + 2, argc - 2, &error))
        return log_bad_input(&error);
    bool ok = assets_open(&assets, job.model, true, NULL, &error) && time_job(&job, &assets, &error);
    assets_close(&assets);
    job_free(&job);
    return ok ? 0 : log_bad_input(&error);
}
