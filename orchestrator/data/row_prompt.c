#include "orchestrator/data/row_prompt.h"

#include "orchestrator/data/row_rewards.h"

bool row_prompt_format(const PromptSet *set, const json_t *row, PromptFormat *format, Error *error) {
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

bool row_prompt_build(const PromptSet *set, const json_t *row, Prompt *prompt, Error *error) {
    const Assets *assets = set->assets;
    PromptFormat format;
    *prompt = (Prompt){0};
    if (!row_prompt_format(set, row, &format, error))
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

bool row_prompt_read(const PromptSet *set, int64_t row, Prompt *prompt, Error *error) {
    *prompt = (Prompt){0};
    json_t *fields = dataset_row(set->dataset, row, error);
    bool ok =
        fields && (row_prompt_build(set, fields, prompt, error) || dataset_blame(set->dataset, row, error));
    json_decref(fields);
    return ok;
}
