#include "envs/scoring.h"

#include "envs/protocol/unpack.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ids are sent as they lie in memory");

static bool is_native(const RewardSpec *reward) {
    return reward_is_builtin(reward) || reward->type == REWARD_PLUGIN;
}

bool scoring_needs_raw_text(const EnvSpec *spec) {
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (!is_native(&spec->rewards[i]))
            return true;
    return false;
}

static void add_text(Fields *fields, const char *key, const Buffer *text) {
    fields_sized_text(fields, key, buffer_text(text), text->size);
}

// Only the model's last message, or a tool that echoes the answer would earn a built-in reward.
static void add_last_word(Fields *fields, const json_t *messages) {
    const json_t *content = NULL;
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (strcmp(map_text(json_array_get(messages, i), "role"), "assistant") == 0)
            content = json_object_get(json_array_get(messages, i), "content");
    fields_sized_text(fields, "completion", json_string_value(content), json_string_length(content));
}

static void append_sample(Buffer *out, const RewardSpec *reward, const ScoreSample *sample) {
    Fields fields = {0};
    if (reward_is_builtin(reward) && sample->messages)
        add_last_word(&fields, sample->messages);
    else
        add_text(&fields, "completion", sample->text);
    fields_bytes(&fields, "completion_ids", sample->ids, sizeof *sample->ids * (size_t)sample->count);
    if (!is_native(reward)) {
        add_text(&fields, "raw_completion", sample->raw_text);
        fields_json(&fields, "messages", sample->messages);
        fields_json(&fields, "prompt_messages", sample->prompt_messages);
        fields_integer(&fields, "episode", sample->episode);
        fields_flag(&fields, "cut", sample->is_cut);
    }
    fields_append_map(out, &fields);
    fields_free(&fields);
}

static void add_call(Buffer *batch, const RewardSpec *reward, int32_t index, const Catalog *catalog,
                     const ScoreRequest *request) {
    Fields fields = {0};
    const char *own_prompt = request->count == 1 ? request->samples[0].prompt : NULL;
    // A built-in reward asks the prompt only whether it opened the reasoning, and a message holds none.
    if (!reward_is_builtin(reward) || !request->samples[0].messages)
        fields_text(&fields, "prompt", own_prompt ? own_prompt : request->prompt->text);
    fields_text(&fields, "answer", request->prompt->answer);
    fields_integer(&fields, "max_new_tokens", request->max_new_tokens);
    if (reward_is_builtin(reward) ? reward_needs_row(reward) : reward->type != REWARD_HTTP)
        fields_json(&fields, "row", request->prompt->row);
    if (!is_native(reward)) {
        fields_json(&fields, "messages", request->prompt->messages);
        fields_text(&fields, "source", request->prompt->source);
        fields_integer(&fields, "step", request->step);
        fields_integer(&fields, "steps", request->steps);
        fields_real(&fields, "epoch", request->epoch);
    }
    fields_list(&fields, "samples", (size_t)request->count);
    for (int32_t i = 0; i < request->count; i++)
        append_sample(&fields.bytes, reward, &request->samples[i]);
    int64_t episode = catalog->environments ? request->samples[0].episode : NO_EPISODE;
    call_batch_add(batch, (CallRoute){CALL_SCORE, index, episode}, NULL, &fields);
    fields_free(&fields);
}

void scoring_ask_sample(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                        const ScoreRequest *request) {
    REQUIRE(request->count == 1);
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (!catalog_takes_groups(catalog, i) && request->scores->marks[i].kind != MARK_EXCLUDED)
            add_call(batch, &spec->rewards[i], i, catalog, request);
}

void scoring_ask_group(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                       const ScoreRequest *request) {
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (catalog_takes_groups(catalog, i) && request->scores->marks[i].kind != MARK_EXCLUDED)
            add_call(batch, &spec->rewards[i], i, catalog, request);
}
