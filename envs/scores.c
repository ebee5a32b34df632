#include "envs/scores.h"

#include "base/memory.h"
#include "envs/protocol/packing.h"

#include <math.h>
#include <string.h>

// A sum of a step's rewards, and their squares, must be finite too.
static const double largest_value = 1e30;

enum { TRACEBACK_BYTES = 8192 };

Scores scores_create(int32_t rewards) {
    return (Scores){.results = NEW(RewardResult, rewards), .count = rewards};
}

void scores_free(Scores *scores) {
    for (int32_t i = 0; i < scores->count; i++) {
        free(scores->results[i].cause);
        json_decref(scores->results[i].traceback);
        json_decref(scores->results[i].extras);
        json_decref(scores->results[i].metrics);
    }
    free(scores->results);
    free(scores->fault);
}

void scores_note_opening(Scores *scores, const json_t *result) {
    if (json_is_true(json_object_get(result, "failed")))
        scores->fault = string_format("its environment could not be opened: %s", map_text(result, "content"));
}

static RewardResult failure(char *cause) {
    return (RewardResult){RESULT_FAILED, .cause = cause};
}

static RewardResult result_of(const json_t *value) {
    if (json_is_null(value))
        return (RewardResult){RESULT_NOT_APPLICABLE};
    if (json_is_string(value))
        return failure(string_clone(json_string_value(value)));
    if (!json_is_number(value) && !json_is_boolean(value))
        return failure(string_clone("it gave a list or a map in place of a number"));
    double number = json_is_true(value) ? 1 : json_number_value(value);
    if (fabs(number) > largest_value)
        return failure(string_format("it gave %g, and a reward may be at most %g", number, largest_value));
    return (RewardResult){RESULT_GIVEN, number};
}

static json_t *extras_of(const json_t *reply, size_t sample, size_t count) {
    json_t *extras = NULL, *column;
    const char *name;
    json_object_foreach(json_object_get(reply, "extras"), name, column) {
        if (json_array_size(column) != count)
            continue;
        extras = extras ? extras : json_object();
        json_object_set(extras, name, json_array_get(column, sample));
    }
    return extras;
}

json_t *scores_excerpt(const char *text, size_t size, size_t most) {
    if (size <= most)
        return json_stringn(text, size);
    size_t head = most / 2, tail = size - most / 2;
    while (head > 0 && (text[head] & 0xc0) == 0x80)
        head--;
    while (tail < size && (text[tail] & 0xc0) == 0x80)
        tail++;
    return json_pack("s%+%+%", text, head, "[...]", strlen("[...]"), text + tail, size - tail);
}

static RewardResult read_result(const RewardSpec *reward, const json_t *reply, size_t sample, size_t count) {
    const json_t *values = json_object_get(reply, "values");
    if (!map_is(reply, "result"))
        // A pattern that stays within its limit at each starting point can still outlast the timeout.
        return failure(string_format("%s%s", map_text(reply, "message"),
                                     reward->pattern ? "; its pattern may backtrack too much" : ""));
    if (json_array_size(values) != count)
        return failure(string_format("it gave %zu values for %zu samples", json_array_size(values), count));
    RewardResult result = result_of(json_array_get(values, sample));
    result.extras = extras_of(reply, sample, count);
    json_t *metrics = json_object_get(reply, "metrics");
    result.metrics = sample == 0 && json_is_object(metrics) ? json_incref(metrics) : NULL;
    return result;
}

void scores_take(Scores *group, int32_t count, int32_t sample, const RewardSpec *rewards,
                 const Catalog *catalog, const json_t *replies) {
    for (size_t i = 0; i < json_array_size(replies); i++) {
        const json_t *reply = json_array_get(replies, i);
        int32_t reward = (int32_t)json_integer_value(json_object_get(reply, "target"));
        bool is_group = catalog_takes_groups(catalog, reward);
        Scores *first = is_group ? group : &group[sample];
        size_t samples = is_group ? (size_t)count : 1;
        const char *said = map_text(reply, "traceback");
        json_t *traceback = *said ? scores_excerpt(said, strlen(said), TRACEBACK_BYTES) : NULL;
        for (size_t at = 0; at < samples; at++) {
            REQUIRE(reward < first[at].count && first[at].results[reward].kind == RESULT_PENDING);
            RewardResult *result = &first[at].results[reward];
            *result = first[at].fault ? failure(string_clone(first[at].fault))
                                      : read_result(&rewards[reward], reply, at, samples);
            if (result->kind == RESULT_FAILED && !first[at].fault)
                result->traceback = json_incref(traceback);
        }
        json_decref(traceback);
    }
}

int32_t scores_count(const Scores *scores, RewardStatus kind) {
    int32_t count = 0;
    for (int32_t i = 0; i < scores->count; i++)
        count += scores->results[i].kind == kind;
    return count;
}

bool scores_is_scored(const Scores *scores, bool ignores_failed) {
    if (scores_count(scores, RESULT_FAILED) > 0)
        return !ignores_failed;
    return scores->count == 0 || scores_count(scores, RESULT_GIVEN) > 0;
}

double scores_total(const Scores *scores, const RewardSpec *rewards) {
    double total = 0;
    for (int32_t i = 0; i < scores->count; i++)
        total += rewards[i].weight * scores->results[i].value;
    return scores_count(scores, RESULT_FAILED) > 0 ? 0 : total;
}

// Takes the value over.
static void put(json_t *line, const char *section, const char *name, json_t *value) {
    if (!json_object_get(line, section))
        json_object_set_new(line, section, json_object());
    json_object_set_new(json_object_get(line, section), name, value);
}

void scores_describe(const Scores *scores, const RewardSpec *rewards, json_t *line) {
    for (int32_t i = 0; i < scores->count; i++) {
        const RewardResult *result = &scores->results[i];
        put(line, "rewards", rewards[i].name,
            result->kind == RESULT_GIVEN ? json_real(result->value) : json_null());
        if (result->extras)
            put(line, "extras", rewards[i].name, json_incref(result->extras));
        if (result->cause)
            put(line, "failures", rewards[i].name, json_string(result->cause));
    }
}
