#include "orchestrator/outline.h"

#include "base/integers.h"

DeviceKind outline_device(JobDevice wanted) {
    if (wanted == JOB_DEVICE_AUTO)
        return device_gpu_count() > 0 ? DEVICE_CUDA : DEVICE_CPU;
    return wanted == JOB_DEVICE_CUDA ? DEVICE_CUDA : DEVICE_CPU;
}

// Micro-batches order the gradient's sum, so `auto` may not look at memory or at the number of ranks.
// It aims at eight of them an update, to give replicas work, within the sizes that suit the device.
static bool choose_micro_tokens(Outline *outline, const Job *job, DeviceKind device, int32_t longest_prompt,
                                Error *error) {
    int64_t one_sample = longest_prompt - 1 + (int64_t)job->rollout.max_new_tokens;
    int64_t one_group = longest_prompt - 1 + (int64_t)job->rollout.group * job->rollout.max_new_tokens;
    int64_t update = one_group * CEIL_DIV(job->rollout.prompts, job->trainer.updates);
    int64_t tokens = job->trainer.micro_tokens;
    if (tokens == JOB_AUTO) {
        int64_t least = device == DEVICE_CUDA ? 4096 : 512, most = 4 * least;
        tokens = LARGER(SMALLER(LARGER(update / 8, least), most), one_sample);
    }
    if (tokens < one_sample)
        return error_set(error,
                         "trainer.micro_tokens is %d, but the longest prompt with its completion takes %d",
                         (int)tokens, (int)one_sample);
    outline->micro_tokens = (int32_t)SMALLER(tokens, update); // more would never be filled
    return true;
}

static bool has_observations(const Job *job) {
    return job_has_turns(job) && job->env.catalog.environments;
}

int32_t outline_observed_length(const Prompts *source, int32_t tokens) {
    const Job *job = source->job;
    if (!has_observations(job))
        return tokens;
    int32_t room = source->assets->source.config.max_positions - job->rollout.max_new_tokens;
    return LARGER(tokens, SMALLER(tokens + job->env.max_observation_tokens, room));
}

bool outline_make(Outline *outline, const Prompts *train, const Prompts *eval, DeviceKind trainer,
                  int32_t ranks, Error *error) {
    const Job *job = train->job;
    *outline =
        (Outline){.env_workers = job->env.workers == JOB_AUTO ? ranks : job->env.workers,
                  .longest_prompt = outline_observed_length(train, LARGER(train->longest, eval->longest)),
                  .has_observations = has_observations(job),
                  .eval_prompts = (int32_t)eval->count,
                  .data_hash = train->dataset ? dataset_hash(train->dataset) : 0};
    return choose_micro_tokens(outline, job, trainer, outline_observed_length(train, train->longest), error);
}

int32_t outline_env_workers_on(const Outline *outline, int32_t rank, int32_t ranks) {
    return outline->env_workers / ranks + (rank < outline->env_workers % ranks);
}
