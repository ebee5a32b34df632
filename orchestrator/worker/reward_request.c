#include "orchestrator/worker/reward_request.h"

// The payload is a list of these.
enum { TEXT, ANSWER, SOURCE, ROW, MESSAGES, EXCLUDED, DIALOGUES };

static EnvSpec rewards_of(const Job *job) {
    return (EnvSpec){job->env.rewards.items, job->env.rewards.count};
}

// Unpacking repairs its UTF-8.
static json_t *unchecked(const char *text) {
    return text ? json_string_nocheck(text) : json_null();
}

Buffer reward_request_pack(const Job *job, const Prompt *prompt, const Scores *scores, json_t *dialogues) {
    EnvSpec spec = rewards_of(job);
    json_t *excluded = json_array();
    for (int32_t i = 0; i < scores->count; i++)
        json_array_append_new(excluded, json_boolean(scores->results[i].kind == RESULT_EXCLUDED));
    json_t *list =
        json_pack("[ooo O?O? oo?]", unchecked(prompt->text), unchecked(prompt->answer),
                  unchecked(prompt->source), reward_calls_need_row(&spec) ? prompt->row : NULL,
                  reward_calls_need_raw_text(&spec) ? prompt->messages : NULL, excluded, dialogues);
    Buffer payload = {0};
    pack_json(&payload, list);
    json_decref(list);
    return payload;
}

json_t *reward_request_dialogue(const json_t *messages, const json_t *prompt_messages, const char *prompt) {
    return json_pack("[O?O?o]", messages, prompt_messages, unchecked(prompt));
}

void reward_request_text(const Tokenizer *tokenizer, const Episode *episode, Buffer *text) {
    size_t tokens = (size_t)episode->completion_length - (episode->ending == ENDING_EOS);
    tokenizer_decode(tokenizer, episode_completion(episode), tokens, true, text);
}

// NULL in place of a null.
static json_t *value_at(const json_t *list, size_t index) {
    json_t *value = json_array_get(list, index);
    return json_is_null(value) ? NULL : value;
}

static char *text_at(const json_t *list, size_t index) {
    return (char *)json_string_value(json_array_get(list, index));
}

// `texts` takes the plain one and the raw one.
static ScoreSample sample_of(const Episode *episode, const json_t *dialogue, const EnvSpec *spec,
                             const Tokenizer *tokenizer, Buffer *texts) {
    reward_request_text(tokenizer, episode, &texts[0]);
    if (reward_calls_need_raw_text(spec))
        tokenizer_decode_after(tokenizer, episode_completion(episode), (size_t)episode->completion_length,
                               &texts[1]);
    return (ScoreSample){.episode = episode->id,
                         .text = &texts[0],
                         .raw_text = &texts[1],
                         .messages = value_at(dialogue, 0),
                         .prompt_messages = value_at(dialogue, 1),
                         .prompt = text_at(dialogue, 2),
                         .ids = episode_completion(episode),
                         .count = episode->completion_length,
                         .is_cut = episode->ending == ENDING_LENGTH};
}

static Buffer write_calls(const Message *message, const Job *job, const json_t *list,
                          const ScoreSample *samples) {
    EnvSpec spec = rewards_of(job);
    Prompt prompt = {.text = text_at(list, TEXT),
                     .answer = text_at(list, ANSWER),
                     .source = text_at(list, SOURCE),
                     .row = value_at(list, ROW),
                     .messages = value_at(list, MESSAGES)};
    Scores scores = scores_create(spec.reward_count);
    for (int32_t i = 0; i < scores.count; i++)
        if (json_is_true(json_array_get(value_at(list, EXCLUDED), (size_t)i)))
            scores.results[i].kind = RESULT_EXCLUDED;
    ScoreRequest request = {
        &prompt, message->score.step, job->steps, message->score.epoch, job->rollout.max_new_tokens,
        samples, message->count,      &scores};
    Buffer calls = {0};
    (message->score.is_group ? reward_calls_add_group : reward_calls_add_sample)(&calls, &spec,
                                                                                 &job->env.catalog, &request);
    scores_free(&scores);
    return calls;
}

void reward_request_expand(Message *message, const Job *job, const Tokenizer *tokenizer) {
    EnvSpec spec = rewards_of(job);
    const char *payload = message->payload.data;
    json_t *list = unpack_json(&(Packed){payload, payload + message->payload.size, true});
    size_t count = (size_t)message->count;
    Buffer *texts = NEW(Buffer, 2 * count);
    ScoreSample *samples = NEW(ScoreSample, count);
    for (size_t i = 0; i < count; i++)
        samples[i] = sample_of(&message->episodes[i], value_at(value_at(list, DIALOGUES), i), &spec,
                               tokenizer, &texts[2 * i]);
    Buffer calls = write_calls(message, job, list, samples);
    for (size_t i = 0; i < 2 * count; i++)
        buffer_free(&texts[i]);
    free(texts);
    free(samples);
    json_decref(list);
    message_free(message);
    *message = (Message){MESSAGE_CALLS, message->tag, message->item, .payload = {calls.data, calls.size},
                         .body = calls};
}
