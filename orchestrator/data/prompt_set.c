#include "orchestrator/data/prompt_set.h"

#include "base/integers.h"
#include "orchestrator/data/data_file.h"

#include <string.h>
#include <sys/stat.h>

static const char *either(const char *own, const char *fallback) {
    return own ? own : fallback;
}

static RowKeys keys_of(const PromptFormat *format, const RewardList *rewards) {
    RowKeys keys = {0};
    if (format->template)
        row_keys_add_template(&keys, format->template);
    else
        row_keys_add(&keys, format->prompt_key);
    const char *const others[] = {format->answer_key, ROW_GROUND_TRUTH_KEY, format->completion_key, "tools",
                                  "environment",      PROMPT_VARIABLES_KEY, ROW_SOURCE_KEY};
    for (size_t i = 0; i < LENGTH(others); i++)
        row_keys_add(&keys, others[i]);
    rewards_add_keys(rewards->items, rewards->count, &keys);
    return keys;
}

PromptSet prompt_set_create(const Job *job, const Assets *assets, PromptUse use, const JobSet *given,
                            char *name) {
    const JobData *data = &job->data;
    const RewardList *rewards = &job->env.rewards;
    bool has_environments = json_object_size(job->env.catalog.environments) > 0;
    // An evaluation with rewards samples its own completions.
    bool imitates =
        data->completion_key && (use == PROMPTS_TRAIN || (use == PROMPTS_EVAL && rewards->count == 0));
    PromptFormat format = {.prompt_key = either(given->prompt_key, data->prompt_key),
                           .answer_key = either(given->answer_key, data->answer_key),
                           .system = either(given->system, data->system),
                           .template = either(given->template, data->template),
                           .chat = data->chat || has_environments,
                           .may_be_empty = has_environments || use == PROMPTS_GIVEN,
                           .template_variables = data->template_variables,
                           .completion_key =
                               imitates ? either(given->completion_key, data->completion_key) : NULL,
                           .source = name};
    return (PromptSet){job, assets, name, format, keys_of(&format, rewards)};
}

// The last `parts` of the path, without the file's extension.
static char *short_name(const char *location, int parts) {
    char *label = data_file_label(location), *start = label + strlen(label), *dot = strrchr(label, '.');
    while (start > label && (start[-1] != '/' || --parts > 0))
        start--;
    if (dot > start && !strchr(dot, '/'))
        *dot = '\0';
    char *name = string_clone(start);
    free(label);
    return name;
}

// gsm8k/test.parquet is "test", or "gsm8k/test" beside math/test.parquet.
static char *name_of(const SetList *sets, int32_t index) {
    const JobSet *set = &sets->items[index];
    if (set->name)
        return string_clone(set->name);
    char *name = short_name(set->path, 1);
    bool is_shared = false;
    for (int32_t i = 0; i < sets->count; i++) {
        char *other = short_name(sets->items[i].path, 1);
        is_shared = is_shared || (i != index && strcmp(name, other) == 0);
        free(other);
    }
    free(name);
    return short_name(set->path, is_shared ? 2 : 1);
}

PromptSet prompt_set_of_list(const Job *job, const Assets *assets, PromptUse use, const SetList *sets,
                             int32_t index) {
    return prompt_set_create(job, assets, use, &sets->items[index], name_of(sets, index));
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

PromptSet prompt_set_of_file(const Job *job, const Assets *assets, const char *location) {
    const SetList *train = &job->data.train, *lists[] = {train, &job->data.eval};
    for (size_t list = 0; list < LENGTH(lists); list++)
        for (int32_t i = 0; i < lists[list]->count; i++)
            if (is_same_file(lists[list]->items[i].path, location))
                return prompt_set_of_list(job, assets, PROMPTS_GIVEN, lists[list], i);
    if (train->count == 1)
        return prompt_set_of_list(job, assets, PROMPTS_GIVEN, train, 0);
    return prompt_set_create(job, assets, PROMPTS_GIVEN, &(JobSet){0}, short_name(location, 1));
}

bool prompt_set_open(PromptSet *set, const char *location, Error *error) {
    set->dataset = data_file_open(location, set->job->python, (const char *const *)set->keys.items, error);
    set->count = set->dataset ? dataset_count(set->dataset) : 0;
    return set->dataset != NULL;
}

void prompt_set_free(PromptSet *set) {
    dataset_close(set->dataset);
    row_keys_free(&set->keys);
    free(set->skipped.items);
    free(set->name);
    *set = (PromptSet){0};
}

int64_t prompt_set_row(const PromptSet *set, int64_t index) {
    // Skipped row i has skipped[i] - i prompts before it.
    int64_t low = 0, high = (int64_t)set->skipped.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (set->skipped.items[middle] - middle <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return index + low;
}

int32_t prompt_set_limit(const PromptSet *set) {
    const Job *job = set->job;
    int32_t room = set->assets->source.config.max_positions - job->rollout.max_new_tokens;
    return job->data.max_prompt_tokens == JOB_AUTO ? room : SMALLER(room, job->data.max_prompt_tokens);
}

bool prompt_set_check_length(const PromptSet *set, const Prompt *prompt, Error *error) {
    const Job *job = set->job;
    int32_t tokens = (int32_t)prompt->ids.count;
    if (job->data.max_prompt_tokens != JOB_AUTO && tokens > job->data.max_prompt_tokens)
        return error_set(error, "the prompt has %d tokens, and data.max_prompt_tokens is %d", tokens,
                         job->data.max_prompt_tokens);
    if (tokens > prompt_set_limit(set))
        return error_set(
            error, "the prompt's %d tokens and rollout.max_new_tokens (%d) exceed the model's %d positions",
            tokens, job->rollout.max_new_tokens, set->assets->source.config.max_positions);
    return prompt->completion_ids.count <= (size_t)job->rollout.max_new_tokens ||
           error_set(error, "the completion has %zu tokens, and rollout.max_new_tokens is %d",
                     prompt->completion_ids.count, job->rollout.max_new_tokens);
}
