#include "orchestrator/cli/rehearsal.h"

#include "envs/calling.h"
#include "envs/protocol/packing.h"
#include "envs/reward_calls.h"
#include "orchestrator/data/row_rewards.h"
#include "orchestrator/worker/environments.h"

#include <string.h>

enum { WHOLE_GROUP = -1 };

static const json_t *calls_of(const json_t *message) {
    return json_object_get(message, "tool_calls");
}

// With or without the wrapping that chat templates expect.
static const json_t *call_at(const json_t *calls, size_t index) {
    const json_t *call = json_array_get(calls, index), *inner = json_object_get(call, "function");
    return inner ? inner : call;
}

static bool check_message(const json_t *message, Error *error) {
    if (!*map_text(message, "role"))
        return error_set(error, "each message of `completion` needs a `role`");
    for (size_t i = 0; i < json_array_size(calls_of(message)); i++) {
        const json_t *call = call_at(calls_of(message), i);
        if (!*map_text(call, "name") || !json_is_object(json_object_get(call, "arguments")))
            return error_set(error,
                             "each of `tool_calls` needs a `name`, and `arguments` that are a mapping");
    }
    return true;
}

bool rehearsal_check_row(const json_t *row, Error *error) {
    const json_t *completion = json_object_get(row, "completion"),
                 *ids = json_object_get(row, "completion_ids");
    if (!json_is_string(completion) && json_array_size(completion) == 0)
        return error_set(error, "the row needs a `completion`: text, or a list of messages");
    for (size_t i = 0; i < json_array_size(completion); i++)
        if (!check_message(json_array_get(completion, i), error))
            return false;
    bool are_ids = !ids || json_is_null(ids) || json_is_array(ids);
    for (size_t i = 0; i < json_array_size(ids); i++)
        are_ids &= json_is_integer(json_array_get(ids, i));
    return are_ids || error_set(error, "`completion_ids` must be a list of whole numbers");
}

bool rehearsal_fits(const Rehearsal *rehearsal, const json_t *row) {
    json_t *first = rehearsal->samples.items[0].prompt.row, *value;
    const char *key;
    json_object_foreach(first, key, value) {
        bool may_differ = strcmp(key, "completion") == 0 || strcmp(key, "completion_ids") == 0;
        if (!may_differ && !json_equal(value, json_object_get(row, key)))
            return false;
    }
    return json_object_size(first) == json_object_size(row);
}

static void append_content(Buffer *text, const json_t *content) {
    if (json_is_string(content))
        buffer_append(text, json_string_value(content), json_string_length(content));
}

void rehearsal_add(Rehearsal *rehearsal, const PromptSet *set, Prompt prompt) {
    const json_t *completion = json_object_get(prompt.row, "completion");
    const json_t *ids = json_object_get(prompt.row, "completion_ids");
    GivenSample sample = {prompt, json_is_array(completion) ? completion : NULL, .results = json_array()};
    for (size_t i = 0; i < json_array_size(ids); i++)
        PUSH(&sample.ids, (int32_t)json_integer_value(json_array_get(ids, i)));
    append_content(&sample.text, completion);
    for (size_t i = 0; i < json_array_size(completion); i++) {
        buffer_append_text(&sample.text, i > 0 ? "\n" : "");
        append_content(&sample.text, json_object_get(json_array_get(completion, i), "content"));
    }
    PUSH(&rehearsal->samples, sample);
    PUSH(&rehearsal->scores, row_rewards_scores(set, prompt.row));
}

void rehearsal_free(Rehearsal *rehearsal) {
    for (size_t i = 0; i < rehearsal->samples.count; i++) {
        GivenSample *sample = &rehearsal->samples.items[i];
        prompt_free(&sample->prompt);
        buffer_free(&sample->text);
        free(sample->ids.items);
        json_decref(sample->results);
        scores_free(&rehearsal->scores.items[i]);
    }
    free(rehearsal->samples.items);
    free(rehearsal->scores.items);
    *rehearsal = (Rehearsal){0};
}

static int32_t size_of(const Rehearsal *rehearsal) {
    return (int32_t)rehearsal->samples.count;
}

static Caller caller_of(const Rehearsal *rehearsal, const Job *job, int32_t index) {

    return (Caller){&job->env.catalog, rehearsal->first_row + index, rehearsal->first_row,
                    rehearsal->samples.items[index].prompt.row};
}

// An empty batch is none.
static void submit(Rehearsal *rehearsal, EnvPool *pool, int32_t item, Buffer *batch) {
    if (batch->size == 0)
        return;
    rehearsal->owed++;
    env_pool_submit(pool, (Ticket){rehearsal->first_row, item}, batch);
}

static void ask(Rehearsal *rehearsal, const Job *job, EnvPool *pool, int32_t item) {
    int32_t first = item == WHOLE_GROUP ? 0 : item, count = item == WHOLE_GROUP ? size_of(rehearsal) : 1;
    ScoreSample *samples = NEW(ScoreSample, count);
    for (int32_t i = first; i < first + count; i++) {
        const GivenSample *given = &rehearsal->samples.items[i];
        const Buffer *text = &given->text;
        samples[i - first] = (ScoreSample){
            rehearsal->first_row + i,          text, text, given->messages, .ids = given->ids.items,
            .count = (int32_t)given->ids.count};
    }
    EnvSpec spec = environments_spec(job);
    ScoreRequest request = {&rehearsal->samples.items[first].prompt,
                            .steps = job->steps,
                            .max_new_tokens = job->rollout.max_new_tokens,
                            .samples = samples,
                            .count = count,
                            .scores = &rehearsal->scores.items[first]};
    Buffer batch = {0};
    (item == WHOLE_GROUP ? reward_calls_add_group : reward_calls_add_sample)(&batch, &spec, &job->env.catalog,
                                                                             &request);
    submit(rehearsal, pool, item, &batch);
    free(samples);
}

// Makes the sample's next calls or, if it has none left, asks for its rewards.
static void go_on(Rehearsal *rehearsal, const Job *job, EnvPool *pool, int32_t index) {
    GivenSample *sample = &rehearsal->samples.items[index];
    Caller caller = caller_of(rehearsal, job, index);
    Buffer batch = {0};
    while (batch.size == 0 && sample->next_message < json_array_size(sample->messages)) {
        const json_t *calls = calls_of(json_array_get(sample->messages, sample->next_message++));
        for (size_t i = 0; i < json_array_size(calls); i++)
            calling_tool(&batch, &caller, call_at(calls, i));
    }
    if (batch.size > 0) {
        submit(rehearsal, pool, index, &batch);
        return;
    }
    sample->is_judging = true;
    ask(rehearsal, job, pool, index);
    if (++rehearsal->judging == size_of(rehearsal))
        ask(rehearsal, job, pool, WHOLE_GROUP);
}

void rehearsal_begin(Rehearsal *rehearsal, const Job *job, EnvPool *pool) {
    for (int32_t i = 0; i < size_of(rehearsal); i++) {
        if (!job->env.catalog.environments) {
            go_on(rehearsal, job, pool, i);
            continue;
        }
        Buffer batch = {0};
        Caller caller = caller_of(rehearsal, job, i);
        calling_open(&batch, &caller);
        rehearsal->samples.items[i].is_opening = true;
        submit(rehearsal, pool, i, &batch);
    }
}

static void take_results(Rehearsal *rehearsal, int32_t index, const json_t *replies) {
    GivenSample *sample = &rehearsal->samples.items[index];
    for (size_t i = 0; i < json_array_size(replies); i++)
        json_array_append_new(sample->results, calling_result(json_array_get(replies, i)));
    if (sample->is_opening)
        scores_note_opening(&rehearsal->scores.items[index], json_array_get(sample->results, 0));
    sample->is_opening = false;
}

static void close_environments(const Rehearsal *rehearsal, const Job *job, EnvPool *pool) {
    Buffer batch = {0};
    for (int32_t i = 0; i < size_of(rehearsal); i++) {
        Caller caller = caller_of(rehearsal, job, i);
        calling_close(&batch, &caller);
    }
    env_pool_submit(pool, (Ticket){0}, &batch);
}

void rehearsal_take(Rehearsal *rehearsal, const Job *job, EnvPool *pool, int32_t item,
                    const json_t *replies) {
    if (item == WHOLE_GROUP || rehearsal->samples.items[item].is_judging) {
        scores_take(rehearsal->scores.items, size_of(rehearsal), item, job->env.rewards.items,
                    &job->env.catalog, replies);
    } else {
        take_results(rehearsal, item, replies);
        go_on(rehearsal, job, pool, item);
    }
    if (--rehearsal->owed == 0 && job->env.catalog.environments)
        close_environments(rehearsal, job, pool);
}
