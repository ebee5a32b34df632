#include "orchestrator/data/job_sizes.h"

#include "base/integers.h"

DeviceKind job_device_kind(JobDevice wanted) {
    if (wanted == JOB_DEVICE_AUTO)
        return device_best_kind();
    return wanted == JOB_DEVICE_CUDA ? DEVICE_CUDA : DEVICE_CPU;
}

static int64_t sample_tokens(const Job *job, int32_t longest_prompt) {
    return longest_prompt - 1 + (int64_t)job->rollout.max_new_tokens;
}

static int64_t update_tokens(const Job *job, int32_t longest_prompt) {
    int64_t one_group = longest_prompt - 1 + (int64_t)job->rollout.group * job->rollout.max_new_tokens;
    return one_group * CEIL_DIV(job->rollout.prompts, job->trainer.updates);
}

// Enough to give replicas work, of which a larger model has more: 8 for each 2 billion weights.
static int64_t wanted_micro_batches(const Assets *assets) {
    const int64_t weights = 2000000000;
    return 8 * LARGER((assets->source.table.elements + weights / 2) / weights, 1);
}

// Micro-batches decide how the gradient rounds, so `auto` may not look at memory or at the number of ranks.
// It keeps within the sizes that suit the device.
static int64_t wanted_micro_tokens(const Job *job, const Assets *assets, DeviceKind device,
                                   int32_t longest_prompt) {
    if (job->trainer.micro_tokens != JOB_AUTO)
        return job->trainer.micro_tokens;
    // Completions' limits are mostly powers of two, so a GPU's largest has a step more, for their prompts.
    bool is_gpu = device == DEVICE_CUDA;
    int64_t step = is_gpu ? 2048 : 1, least = is_gpu ? 4096 : 512, most = is_gpu ? 16384 + step : 2048;
    // Every layer's input is kept whole on each shard, even if all else is computed again.
    const int64_t most_input_bytes = (int64_t)32 << 30;
    const ModelConfig *config = &assets->source.config;
    int64_t token_bytes = (int64_t)sizeof(float) * config->layers * config->hidden;
    most = SMALLER(most, LARGER(most_input_bytes / token_bytes / step * step, least));
    int64_t share = ROUND_UP(update_tokens(job, longest_prompt) / wanted_micro_batches(assets), step);
    // A sample that is sliced goes forward twice.
    return SMALLER(LARGER(LARGER(share, least), sample_tokens(job, longest_prompt)), most);
}

static bool has_observations(const Job *job) {
    return job_has_turns(job) && job->env.catalog.environments;
}

int32_t job_sizes_observed_length(const Prompts *source, int32_t tokens) {
    const Job *job = source->job;
    if (!has_observations(job))
        return tokens;
    int32_t room = source->assets->source.config.max_positions - job->rollout.max_new_tokens;
    return LARGER(tokens, SMALLER(tokens + job->env.max_observation_tokens, room));
}

int32_t job_sizes_longest_allowed(const Job *job, const Assets *assets, int32_t longest_prompt) {
    const JobPool *pool = job_pool(job, ROLE_TRAINER);
    DeviceKind device = job_device_kind(pool && pool->device != JOB_DEVICE_AUTO ? pool->device : job->device);
    int32_t observed = job_sizes_observed_length(&(Prompts){job, assets}, longest_prompt), allowed = observed;
    int64_t tokens = wanted_micro_tokens(job, assets, device, observed), most = 4 * (int64_t)observed + 256;
    // Half of a cache of a given size leaves room for the scheduler's spare pages.
    if (job->rollout.kv_tokens != JOB_AUTO)
        most = SMALLER(most, job->rollout.kv_tokens / 2 - job->rollout.max_new_tokens);
    while (allowed < most && wanted_micro_tokens(job, assets, device, allowed + 1) == tokens &&
           sample_tokens(job, allowed + 1) <= tokens)
        allowed++;
    return longest_prompt + (allowed - observed);
}

// Another tokenizer and another template may make more tokens of a sample than the policy's did.
static int32_t choose_reward_tokens(const JobSizes *sizes, const Job *job, const Assets *assets) {
    if (!job_needs_role(job, ROLE_REWARD_MODEL))
        return 0;
    if (job->reward_model.max_tokens != JOB_AUTO)
        return job->reward_model.max_tokens;
    int32_t context = assets_source(assets, ROLE_REWARD_MODEL)->config.max_positions;
    return SMALLER(2 * job_sizes_length(sizes, job, ROLE_TRAINER) + 256, context);
}

static bool check_contexts(const JobSizes *sizes, const Job *job, const Assets *assets, Error *error) {
    for (Role role = 0; role < ROLE_COUNT; role++) {
        int32_t context = assets_source(assets, role)->config.max_positions;
        if (assets->of_role[role] && job_sizes_length(sizes, job, role) > context)
            return error_set(error, "%s.model has %d positions, but must read texts of up to %d tokens",
                             role_names[role], context, job_sizes_length(sizes, job, role));
    }
    return true;
}

bool job_sizes_make(JobSizes *sizes, const Prompts *train, const Prompts *eval, DeviceKind trainer,
                    int32_t ranks, Error *error) {
    const Job *job = train->job;
    *sizes =
        (JobSizes){.env_workers = job->env.workers == JOB_AUTO ? ranks : job->env.workers,
                   .longest_prompt = job_sizes_observed_length(train, LARGER(train->longest, eval->longest)),
                   .has_observations = has_observations(job),
                   .eval_prompts = (int32_t)eval->count,
                   .data_hash = train->hash};
    if (job->task.kind == TASK_NONE)
        sizes->epochs_a_step = job->rollout.prompts / (double)train->count;
    sizes->reward_tokens = choose_reward_tokens(sizes, job, train->assets);
    // The trainer also measures the loss of sft's held-out rows.
    int32_t longest = job->algorithm.name == ALGORITHM_SFT ? sizes->longest_prompt
                                                           : job_sizes_observed_length(train, train->longest);
    sizes->longest_scored_prompt = longest;
    // More than an update would never be filled.
    sizes->micro_tokens = (int32_t)SMALLER(wanted_micro_tokens(job, train->assets, trainer, longest),
                                           update_tokens(job, longest));
    return check_contexts(sizes, job, train->assets, error);
}

int32_t job_sizes_length(const JobSizes *sizes, const Job *job, Role role) {
    return role_table[role].model == MODEL_CLASSIFIER ? sizes->reward_tokens
                                                      : sizes->longest_prompt + job->rollout.max_new_tokens;
}

// A reward model's text is the prompt of an episode of one token.
int32_t job_sizes_scored_length(const JobSizes *sizes, const Job *job, Role role) {
    return role_table[role].model == MODEL_CLASSIFIER
               ? sizes->reward_tokens + 1
               : sizes->longest_scored_prompt + job->rollout.max_new_tokens;
}

int32_t job_sizes_env_workers_on(int32_t workers, int32_t rank, int32_t ranks) {
    return workers / ranks + (rank < workers % ranks);
}
