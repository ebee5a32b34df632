#include "orchestrator/planner/premises.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/episodes/turns.h"
#include "orchestrator/planner/cluster_file.h"
#include "reshard/planner/catalogue.h"

static bool has_kind(const Cluster *cluster, DeviceKind kind) {
    bool found = false;
    for (size_t i = 0; i < cluster->types.count; i++)
        found |= cluster->types.items[i].kind == kind;
    return found;
}

// A list of pools may name the trainer's device, in place of the job.
static JobDevice asked_device(const Job *job) {
    const JobPool *pool = job_pool(job, ROLE_TRAINER);
    return pool && pool->device != JOB_DEVICE_AUTO ? pool->device : job->device;
}

static bool read_devices(Premises *premises, const Job *job, const char *path, Error *error) {
    if (!cluster_read(&premises->described, path, error))
        return false;
    JobDevice asked = asked_device(job);
    bool wants_gpu =
        asked == JOB_DEVICE_CUDA || (asked == JOB_DEVICE_AUTO && has_kind(&premises->described, DEVICE_CUDA));
    premises->device = wants_gpu ? DEVICE_CUDA : DEVICE_CPU;
    return has_kind(&premises->described, premises->device) ||
           error_set(error, "%s: the job's device is %s, and this cluster has none; add device=auto", path,
                     wants_gpu ? "cuda" : "cpu");
}

static void imagine_gpus(Premises *premises, const Job *job, json_t *notes) {
    enum { GPUS_A_HOST = 8 };
    DeviceType type;
    REQUIRE(catalogue_find("h100", &type));
    int32_t ranks = job->max_workers != JOB_AUTO ? job->max_workers : placement_least_ranks(job);
    for (int32_t rank = 0; rank < ranks; rank++)
        cluster_add(&premises->described, &type, rank - rank % GPUS_A_HOST);
    json_array_append_new(
        notes, json_string("there is no GPU here, so the plan is for H100s; --cluster describes others."));
}

bool premises_find_devices(Premises *premises, const Job *job, const char *cluster_file, bool recalibrate,
                           json_t *notes, Error *error) {
    if (cluster_file)
        return read_devices(premises, job, cluster_file, error);
    premises->device = outline_device(asked_device(job));
    int32_t devices = premises->device == DEVICE_CUDA ? device_gpu_count() : 1;
    if (devices == 0)
        imagine_gpus(premises, job, notes);
    for (int32_t index = 0; index < devices; index++) {
        DeviceRequest request = {premises->device, index, 1, job->numerics == JOB_NUMERICS_EXACT};
        Survey survey =
            survey_device(request, recalibrate && index == 0 ? CALIBRATE_ALWAYS : CALIBRATE_IF_GUESSED);
        if (!survey.has_device)
            return error_set(error, "cannot open device %d; --cluster plans without one", index);
        PUSH(&premises->surveys, survey);
    }
    return true;
}

static bool read_prompts(Premises *premises, const Job *job, const Assets *assets, Error *error) {
    return (!assets || turns_check(job, assets, error)) &&
           prompts_open(&premises->train, job, assets, PROMPTS_TRAIN, error) &&
           prompts_open(&premises->eval, job, assets, PROMPTS_EVAL, error);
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

bool premises_find_prompts(Premises *premises, const Job *job, int32_t prompt_tokens, bool is_elsewhere,
                           json_t *notes, Error *error) {
    enum { USUAL_PROMPT = 256 };
    const char *obstacle = NULL;
    Error why;
    if (prompt_tokens == 0 && is_elsewhere &&
        (is_out_of_reach(job, PROMPTS_TRAIN, &why) || is_out_of_reach(job, PROMPTS_EVAL, &why)))
        obstacle = why.message;
    if (job->env.tools.count > 0 && !job->env.catalog.tools && !job->env.catalog.environments)
        obstacle = "the tools that they list are not known";
    if (prompt_tokens == 0 && !obstacle) {
        bool lacks_tokenizer = premises->assets->has_builtin_tokenizer &&
                               job->weights == JOB_WEIGHTS_PRETRAINED && job->task.kind == TASK_NONE;
        if (!read_prompts(premises, job, lacks_tokenizer ? NULL : premises->assets, error))
            return false;
        if (!lacks_tokenizer) {
            premises->mean_prompt = mean_prompt_length(&premises->train);
            return true;
        }
        obstacle = "the model has no tokenizer.json";
    }
    if (prompt_tokens == 0) {
        prompt_tokens = job->data.max_prompt_tokens != JOB_AUTO ? job->data.max_prompt_tokens : USUAL_PROMPT;
        json_array_append_new(notes, json_sprintf("prompts are taken to have %d tokens (see "
                                                  "--prompt-tokens), since they could not be measured: %s.",
                                                  prompt_tokens, obstacle));
    }
    prompts_close(&premises->train);
    prompts_close(&premises->eval);
    premises->train = (Prompts){job, premises->assets, PROMPTS_TRAIN, .longest = prompt_tokens};
    premises->eval = (Prompts){job, premises->assets, PROMPTS_EVAL, .count = LARGER(job->eval.prompts, 0)};
    premises->mean_prompt = prompt_tokens;
    return true;
}

void premises_free(Premises *premises) {
    prompts_close(&premises->train);
    prompts_close(&premises->eval);
    cluster_free(&premises->described);
    free(premises->surveys.items);
}
