#include "orchestrator/data/prompt_set.h"

#include "base/integers.h"
#include "orchestrator/data/data_file.h"
#include "orchestrator/data/row_rewards.h"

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

bool prompt_set_format(const PromptSet *set, const json_t *row, PromptFormat *format, Error *error) {
    *format = set->format;
    format->answer_is_optional = !row_rewards_need_answer(set, row);
    return catalog_tools(&set->job->env.catalog, set->dataset ? row : NULL, &format->tools, error);
}

// For want of a chat template, the text of a conversation is that of its messages, a line each.
static bool build_without_model(const json_t *row, const PromptFormat *format, Prompt *prompt, Error *error) {
    if (!prompt_gather(prompt, row, format, error))
        return false;
    if (!prompt->messages)
        return true;
    Buffer text = {0};
    for (size_t i = 0; i < json_array_size(prompt->messages); i++) {
        const char *content =
            json_string_value(json_object_get(json_array_get(prompt->messages, i), "content"));
        buffer_format(&text, "%s%s", i ? "\n" : "", content ? content : "");
    }
    prompt->text = buffer_take(&text);
    return true;
}

bool prompt_set_build(const PromptSet *set, const json_t *row, Prompt *prompt, Error *error) {
    const Assets *assets = set->assets;
    PromptFormat format;
    *prompt = (Prompt){0};
    if (!prompt_set_format(set, row, &format, error))
        return false;
    if (!assets)
        return build_without_model(row, &format, prompt, error);
    bool ok = prompt_build(prompt, row, &format, assets->tokenizer, assets->chat, error) &&
              assets_check_ids(assets, &prompt->ids, error) &&
              assets_check_ids(assets, &prompt->completion_ids, error);
    if (!ok)
        prompt_free(prompt);
    return ok;
}

bool prompt_set_read(const PromptSet *set, int64_t row, Prompt *prompt, Error *error) {
    *prompt = (Prompt){0};
    json_t *fields = dataset_row(set->dataset, row, error);
    bool ok =
        fields && (prompt_set_build(set, fields, prompt, error) || dataset_blame(set->dataset, row, error));
    json_decref(fields);
    return ok;
}

bool prompt_set_check_scorable(const PromptSet *set, const json_t *row, Error *error) {
    // A completion that is given to be learnt gets no reward.
    return set->format.completion_key || row_rewards_check(set, row, error);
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
