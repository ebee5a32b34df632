#include "orchestrator/planner/assumptions.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/data/prompts.h"
#include "orchestrator/planner/catalogue.h"
#include "orchestrator/planner/cluster_file.h"
#include "orchestrator/planner/profile.h"

// A list of pools may name the trainer's device, in place of the job.
static JobDevice asked_device(const Job *job) {
    const JobPool *pool = job_pool(job, ROLE_TRAINER);
    return pool && pool->device != JOB_DEVICE_AUTO ? pool->device : job->device;
}

static bool read_devices(Assumptions *assumptions, const Job *job, const char *path, Error *error) {
    if (!cluster_read(&assumptions->described, path, error))
        return false;
    JobDevice asked = asked_device(job);
    bool wants_gpu = asked == JOB_DEVICE_CUDA ||
                     (asked == JOB_DEVICE_AUTO && cluster_count(&assumptions->described, DEVICE_CUDA) > 0);
    assumptions->device = wants_gpu ? DEVICE_CUDA : DEVICE_CPU;
    return cluster_count(&assumptions->described, assumptions->device) > 0 ||
           error_set(error, "%s: the job's device is %s, and this cluster has none; add device=auto", path,
                     wants_gpu ? "cuda" : "cpu");
}

static void imagine_gpus(Assumptions *assumptions, const Job *job) {
    enum { GPUS_A_HOST = 8 };
    DeviceType type;
    REQUIRE(catalogue_find("h100", &type));
    int32_t ranks = job->max_workers != JOB_AUTO ? job->max_workers : placement_least_ranks(job);
    for (int32_t rank = 0; rank < ranks; rank++)
        cluster_add(&assumptions->described, &type, rank - rank % GPUS_A_HOST);
    json_array_append_new(
        assumptions->notes,
        json_string("there is no GPU here, so the plan is for H100s; --cluster describes others."));
}

bool assumptions_find_devices(Assumptions *assumptions, const Job *job, Error *error) {
    if (assumptions->cluster_file)
        return read_devices(assumptions, job, assumptions->cluster_file, error);
    assumptions->device = job_device_kind(asked_device(job));
    int32_t devices = assumptions->device == DEVICE_CUDA ? device_gpu_count() : 1;
    if (devices == 0)
        imagine_gpus(assumptions, job);
    for (int32_t index = 0; index < devices; index++) {
        DeviceRequest request = {assumptions->device, index, 1, job->numerics == JOB_NUMERICS_EXACT};
        Survey survey = survey_device(
            request, assumptions->recalibrates && index == 0 ? CALIBRATE_ALWAYS : CALIBRATE_IF_GUESSED);
        if (!survey.has_device)
            return error_set(error, "cannot open device %d; --cluster plans without one", index);
        PUSH(&assumptions->surveys, survey);
    }
    return true;
}

int32_t assumptions_ranks(const Assumptions *assumptions, const Job *job) {
    if (assumptions->described.ranks.count == 0)
        return job->max_workers != JOB_AUTO
                   ? job->max_workers
                   : LARGER((int32_t)assumptions->surveys.count, placement_least_ranks(job));
    int32_t ranks = cluster_count(&assumptions->described, assumptions->device);
    const JobPlacement *placement = &job->placement;
    for (const JobPool *pool = placement->pools; pool < placement->pools + placement->count; pool++)
        ranks += pool->device == JOB_DEVICE_CPU && assumptions->device != DEVICE_CPU ? pool->ranks.count : 0;
    return job->max_workers != JOB_AUTO ? SMALLER(ranks, job->max_workers) : ranks;
}

// For a plan that is made on another host than the job's.
static bool is_out_of_reach(const Job *job, PromptUse use, Error *why) {
    const SetList *sets = use == PROMPTS_TRAIN ? &job->data.train : &job->data.eval;
    bool all_here = true;
    for (int32_t i = 0; i < sets->count; i++)
        all_here &= file_exists(sets->items[i].path);
    Prompts files = {0};
    bool opens = all_here || prompts_open_unchecked(&files, job, use, why);
    prompts_close(&files);
    return !opens;
}

PromptReading assumptions_choose_reading(Assumptions *assumptions, const Job *job) {
    if (assumptions->prompt_tokens > 0)
        return READ_NOTHING;
    if (job->env.tools.count > 0 && !job->env.catalog.tools && !job->env.catalog.environments) {
        error_format(&assumptions->obstacle, "the tools that they list are not known");
        return READ_NOTHING;
    }
    Error why;
    if (assumptions->cluster_file &&
        (is_out_of_reach(job, PROMPTS_TRAIN, &why) || is_out_of_reach(job, PROMPTS_EVAL, &why))) {
        assumptions->obstacle = why;
        return READ_NOTHING;
    }
    if (assumptions->assets->has_builtin_tokenizer && job->weights == JOB_WEIGHTS_PRETRAINED &&
        job->task.kind == TASK_NONE) {
        error_format(&assumptions->obstacle, "the model has no tokenizer.json");
        return READ_ROWS;
    }
    return READ_TOKENS;
}

void assumptions_settle_prompts(Assumptions *assumptions, const Job *job, Prompts *train, Prompts *eval) {
    enum { USUAL_PROMPT = 256 };
    assumptions->train = train;
    assumptions->eval = eval;
    int32_t tokens = (int32_t)assumptions->prompt_tokens;
    if (*assumptions->obstacle.message) {
        tokens = job->data.max_prompt_tokens != JOB_AUTO ? job->data.max_prompt_tokens : USUAL_PROMPT;
        json_array_append_new(assumptions->notes,
                              json_sprintf("prompts are taken to have %d tokens (see --prompt-tokens), since "
                                           "they could not be measured: %s.",
                                           tokens, assumptions->obstacle.message));
    }
    assumptions->mean_prompt = tokens > 0 ? tokens : mean_prompt_length(train);
    if (tokens == 0)
        return;
    prompts_close(train);
    prompts_close(eval);
    *train = (Prompts){job, assumptions->assets, PROMPTS_TRAIN, .longest = tokens};
    *eval = (Prompts){job, assumptions->assets, PROMPTS_EVAL, .count = LARGER(job->eval.prompts, 0)};
}

void assumptions_free(Assumptions *assumptions) {
    json_decref(assumptions->notes);
    cluster_free(&assumptions->described);
    free(assumptions->surveys.items);
}
