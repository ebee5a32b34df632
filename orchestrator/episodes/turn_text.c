#include "orchestrator/episodes/turn_text.h"

#include "base/integers.h"
#include "orchestrator/data/job_sizes.h"
#include "text/dialogue/quoting.h"

static bool append_content(Buffer *out, const json_t *result, size_t limit) {
    const json_t *content = json_object_get(result, "content");
    return content && json_string_length(content) > 0 &&
           text_append_bounded(out, json_string_value(content), json_string_length(content), limit);
}

static size_t room_for_prompt(const PromptGroup *group) {
    return (size_t)job_sizes_observed_length(group->source, (int32_t)group->prompt.ids.count);
}

static void replace_prompt(const DialogueFormat *format, PromptGroup *group, int32_t index,
                           const char *observation, GivenTokens given) {
    Episode *episode = &group->episodes[index], before = *episode;
    *episode = episode_create(before.id, before.group, given.ids.items, (int32_t)given.ids.count);
    episode_free(&before);
    Transcript *transcript = &group->transcripts[index];
    Buffer text = {0};
    tokenizer_decode(format->tokenizer, given.ids.items, given.ids.count, false, &text);
    transcript->prompt_text = buffer_take(&text);
    transcript->prompt_messages = dialogue_observed_messages(group->prompt.messages, observation);
    transcript->counts.quoted_tokens += given.quoted;
}

static Joining observe_within(const DialogueFormat *format, PromptGroup *group, int32_t index,
                              const json_t *result, size_t bytes, Error *error) {
    Buffer observation = {0};
    append_content(&observation, result, bytes);
    GivenTokens given;
    Joining joining = JOINING_FAILED;
    if (dialogue_observe(format, &group->prompt, buffer_text(&observation), &given, error) &&
        assets_check_ids(group->source->assets, &given.ids, error))
        joining = given.ids.count <= room_for_prompt(group) ? JOINING_DONE : JOINING_NO_ROOM;
    if (joining == JOINING_DONE)
        replace_prompt(format, group, index, buffer_text(&observation), given);
    free(given.ids.items);
    buffer_free(&observation);
    return joining;
}

bool turn_text_observe(const DialogueFormat *format, PromptGroup *group, int32_t index, const json_t *result,
                       Error *error) {
    enum { MOST_BYTES_A_TOKEN = 32 }; // spares a huge text many tries
    size_t size = result_has_failed(result) ? 0 : json_string_length(json_object_get(result, "content"));
    size_t bytes = SMALLER(size, MOST_BYTES_A_TOKEN * room_for_prompt(group));
    Joining joining = JOINING_NO_ROOM;
    while (bytes > 0 &&
           (joining = observe_within(format, group, index, result, bytes, error)) == JOINING_NO_ROOM)
        bytes = bytes * 3 / 4;
    if (bytes == size && joining != JOINING_FAILED)
        return true;
    group->transcripts[index].counts.cut_replies++;
    if (joining == JOINING_FAILED)
        return error_wrap(error, "its environment's observation is left out");
    return error_set(
        error, "its environment's observation is cut from %zu bytes to %zu: raise env.max_observation_tokens",
        size, bytes);
}

void turn_text_read(const DialogueFormat *format, PromptGroup *group, int32_t index) {
    const Episode *episode = &group->episodes[index];
    Transcript *transcript = &group->transcripts[index];
    size_t prompt = (size_t)episode->prompt_length;
    SampledTurn turn = {episode->tokens, prompt + (size_t)transcript->turn_start,
                        prompt + (size_t)episode->completion_length - (episode->ending == ENDING_EOS),
                        .is_first = transcript->turn_start == 0};
    bool is_malformed;
    json_array_append_new(transcript->messages,
                          dialogue_read_turn(format, &group->prompt, turn, &is_malformed));
    transcript->counts.malformed += is_malformed && episode->ending != ENDING_LENGTH;
}

static void add_replies(json_t *messages, const json_t *calls, const json_t *results, const JobEnv *limits,
                        TurnCounts *counts) {
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *result = json_array_get(results, i);
        Buffer content = {0};
        if (result)
            counts->cut_replies += append_content(&content, result, (size_t)limits->max_reply_bytes);
        else
            buffer_format(&content, "{'error': 'Not run: a turn may make %d calls.'}", limits->max_calls);
        counts->calls++;
        counts->failed_calls += !result || result_has_failed(result);
        json_t *reply = dialogue_reply(call_name(json_array_get(calls, i)), buffer_text(&content));
        if (json_object_get(result, "value")) // for rewards; the model reads the content alone
            json_object_set(reply, "value", json_object_get(result, "value"));
        json_array_append_new(messages, reply);
        buffer_free(&content);
    }
}

static void open_turn(Episode *episode, Transcript *transcript, json_t *messages, GivenTokens given) {
    episode_append_given(episode, given.ids.items, (int32_t)given.ids.count);
    episode->turn++;
    episode->ending = ENDING_NONE;
    json_decref(transcript->messages);
    transcript->messages = json_incref(messages);
    transcript->turn_start = episode->completion_length;
    transcript->counts.quoted_tokens += given.quoted;
}

Joining turn_text_reply(const DialogueFormat *format, PromptGroup *group, int32_t index,
                        const json_t *results, Error *error) {
    const Job *job = group->source->job;
    Episode *episode = &group->episodes[index];
    Transcript *transcript = &group->transcripts[index];
    json_t *messages = json_copy(transcript->messages);
    add_replies(messages, transcript_calls(transcript), results, &job->env, &transcript->counts);
    Prompt prompt = group->prompt; // only borrowed
    if (transcript->prompt_messages)
        prompt.messages = transcript->prompt_messages;
    int32_t last_token = episode_completion(episode)[episode->completion_length - 1];
    size_t room = (size_t)(job->rollout.max_new_tokens - episode->completion_length);
    GivenTokens given;
    Joining joining = JOINING_FAILED;
    if (dialogue_join(format, &prompt, messages, last_token, episode->ending == ENDING_EOS, &given, error) &&
        assets_check_ids(group->source->assets, &given.ids, error))
        joining = given.ids.count < room ? JOINING_DONE : JOINING_NO_ROOM;
    else
        error_prepend(error, "it ends, since a tool's reply cannot be shown to the model");
    if (joining == JOINING_DONE)
        open_turn(episode, transcript, messages, given);
    free(given.ids.items);
    json_decref(messages);
    return joining;
}
