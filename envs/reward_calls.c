#include "envs/reward_calls.h"

#include "base/memory.h"

#include <openssl/evp.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ids are sent as they lie in memory");

static bool is_native(const RewardSpec *reward) {
    return reward_is_builtin(reward) || reward->type == REWARD_PLUGIN;
}

bool reward_calls_need_raw_text(const EnvSpec *spec) {
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (!is_native(&spec->rewards[i]))
            return true;
    return false;
}

static bool reads_row(const RewardSpec *reward) {
    return reward_is_builtin(reward) ? reward_needs_row(reward) : reward->type != REWARD_HTTP;
}

bool reward_calls_need_row(const EnvSpec *spec) {
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (reads_row(&spec->rewards[i]))
            return true;
    return false;
}

// The pool repairs its UTF-8.
static json_t *text_of(const Buffer *text) {
    return json_stringn_nocheck(buffer_text(text), text->size);
}

// Only the model's last message, or a tool that echoes the answer would earn a built-in reward.
static json_t *last_word(const json_t *messages) {
    json_t *content = NULL;
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (strcmp(map_text(json_array_get(messages, i), "role"), "assistant") == 0)
            content = json_object_get(json_array_get(messages, i), "content");
    return json_is_string(content) ? json_incref(content) : json_string("");
}

// The Python worker speaks JSON, which has no bytes, so it gets them in base64.
static json_t *ids_of(const RewardSpec *reward, const ScoreSample *sample) {
    size_t size = sizeof *sample->ids * (size_t)sample->count;
    const char *bytes = size > 0 ? (const char *)sample->ids : "";
    if (!reward_is_python(reward))
        return json_stringn_nocheck(bytes, size);
    unsigned char *text = NEW(unsigned char, 2 * size + 1);
    EVP_EncodeBlock(text, (const unsigned char *)bytes, (int)size);
    json_t *ids = json_string_nocheck((const char *)text);
    free(text);
    return ids;
}

static json_t *sample_of(const RewardSpec *reward, const ScoreSample *sample) {
    bool reads_last_word = reward_is_builtin(reward) && sample->messages;
    json_t *map = json_pack("{s:o, s:o}", "completion",
                            reads_last_word ? last_word(sample->messages) : text_of(sample->text),
                            "completion_ids", ids_of(reward, sample));
    if (!is_native(reward))
        json_object_update_new(map, json_pack("{s:o, s:O?, s:O?, s:I, s:b}", "raw_completion",
                                              text_of(sample->raw_text), "messages", sample->messages,
                                              "prompt_messages", sample->prompt_messages, "episode",
                                              (json_int_t)sample->episode, "cut", sample->is_cut));
    return map;
}

static void add_call(Buffer *batch, const RewardSpec *reward, int32_t index, const Catalog *catalog,
                     const ScoreRequest *request) {
    const Prompt *prompt = request->prompt;
    const char *text =
        request->count == 1 && request->samples[0].prompt ? request->samples[0].prompt : prompt->text;
    // A built-in reward asks the prompt only whether it opened the reasoning, and a message holds none.
    bool reads_prompt = !reward_is_builtin(reward) || !request->samples[0].messages;
    json_t *samples = json_array();
    for (int32_t i = 0; i < request->count; i++)
        json_array_append_new(samples, sample_of(reward, &request->samples[i]));
    json_t *message =
        json_pack("{s:o, s:o, s:i, s:O?, s:o}", "prompt", text_or_null(reads_prompt ? text : NULL), "answer",
                  text_or_null(prompt->answer), "max_new_tokens", request->max_new_tokens, "row",
                  reads_row(reward) ? prompt->row : NULL, "samples", samples);
    if (!is_native(reward))
        json_object_update_new(message,
                               json_pack("{s:O?, s:o, s:i, s:i, s:f}", "messages", prompt->messages, "source",
                                         text_or_null(prompt->source), "step", request->step, "steps",
                                         request->steps, "epoch", request->epoch));
    int64_t episode = catalog->environments ? request->samples[0].episode : NO_EPISODE;
    call_batch_add(batch, (CallRoute){CALL_SCORE, index, episode}, message);
}

void reward_calls_add_sample(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                             const ScoreRequest *request) {
    REQUIRE(request->count == 1);
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (!catalog_takes_groups(catalog, i) && request->scores->results[i].kind != RESULT_EXCLUDED)
            add_call(batch, &spec->rewards[i], i, catalog, request);
}

void reward_calls_add_group(Buffer *batch, const EnvSpec *spec, const Catalog *catalog,
                            const ScoreRequest *request) {
    for (int32_t i = 0; i < spec->reward_count; i++)
        if (catalog_takes_groups(catalog, i) && request->scores->results[i].kind != RESULT_EXCLUDED)
            add_call(batch, &spec->rewards[i], i, catalog, request);
}
