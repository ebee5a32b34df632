#include "envs/serve/native.h"

#include "envs/serve/plugin.h"

#include <math.h>
#include <string.h>

// One or the other.
typedef struct {
    Reward *builtin;
    Plugin plugin;
} Scorer;

typedef struct {
    VECTOR(Scorer) scorers;
    VECTOR(Tool *) tools;
    json_t *offered; // the tools, as `ready` lists them
} Native;

static bool load_reward(Native *native, const RewardSpec *spec, const TaskSpec *task, Error *error) {
    Scorer scorer = {0};
    if (spec->type == REWARD_PLUGIN ? !plugin_open(&scorer.plugin, &spec->external, error)
                                    : !(scorer.builtin = reward_create(spec, task, error)))
        return error_wrap(error, "the reward %s", spec->name);
    PUSH(&native->scorers, scorer);
    return true;
}

static bool load_tool(Native *native, const ToolSpec *spec, Error *error) {
    Tool *tool = tool_create(spec, error);
    if (!tool)
        return error_wrap(error, "the tool %s", tool_type_names[spec->type]);
    PUSH(&native->tools, tool);
    json_array_append_new(native->offered, json_pack("{s:o}", "schema", tool_schema(tool)));
    return true;
}

static bool load(Native *native, const ServicePlan *plan, Error *error) {
    for (size_t i = 0; i < plan->rewards.count; i++)
        if (!load_reward(native, plan->rewards.items[i], &plan->spec->task, error))
            return false;
    for (size_t i = 0; i < plan->tools.count; i++)
        if (!load_tool(native, plan->tools.items[i], error))
            return false;
    return true;
}

static const char *sized_text(const json_t *map, const char *key, size_t *size) {
    const json_t *text = json_object_get(map, key);
    *size = json_string_length(text);
    return json_string_value(text);
}

// It points into the request.
static Attempt attempt_of(const json_t *request) {
    const json_t *sample = json_array_get(json_object_get(request, "samples"), 0);
    const json_t *row = json_object_get(request, "row");
    Attempt attempt = {.max_new_tokens =
                           (int32_t)json_integer_value(json_object_get(request, "max_new_tokens")),
                       .row = json_is_object(row) ? row : NULL};
    attempt.prompt = sized_text(request, "prompt", &attempt.prompt_size);
    attempt.answer = sized_text(request, "answer", &attempt.answer_size);
    attempt.completion = sized_text(sample, "completion", &attempt.completion_size);
    size_t bytes;
    attempt.completion_ids = (const void *)sized_text(sample, "completion_ids", &bytes); // aligned by malloc
    attempt.completion_count = (int32_t)(bytes / sizeof(int32_t));
    return attempt;
}

static json_t *score_builtin(Reward *reward, const Attempt *attempt) {
    double value = reward_score(reward, attempt);
    return isfinite(value) ? json_real(value) : json_string(reward_trouble(reward));
}

static json_t *score(const Native *native, const json_t *request) {
    size_t index = (size_t)json_integer_value(json_object_get(request, "reward"));
    REQUIRE(index < native->scorers.count);
    const Scorer *scorer = &native->scorers.items[index];
    Attempt attempt = attempt_of(request);
    json_t *value =
        scorer->builtin ? score_builtin(scorer->builtin, &attempt) : plugin_score(&scorer->plugin, &attempt);
    return json_pack("{s:[o]}", "values", value);
}

static Tool *tool_named(const Native *native, const char *name) {
    for (size_t i = 0;; i++) {
        REQUIRE(i < native->tools.count);
        const json_t *schema = json_object_get(json_array_get(native->offered, i), "schema");
        if (strcmp(map_text(json_object_get(schema, "function"), "name"), name) == 0)
            return native->tools.items[i];
    }
}

static json_t *call(const Native *native, const json_t *request) {
    Buffer reply = {0};
    bool ok = tool_call(tool_named(native, map_text(request, "name")), json_object_get(request, "arguments"),
                        &reply);
    json_t *result = json_pack("{s:o, s:b}", "content", json_stringn_nocheck(buffer_text(&reply), reply.size),
                               "failed", !ok);
    buffer_free(&reply);
    return result;
}

// An idle worker has no deadline: it ends with its rank.
static void serve(const Native *native, Wire *wire) {
    wire_reply(wire, NULL, "ready", json_pack("{s:O}", "tools", native->offered));
    for (json_t *request; wire_flush(wire) && (request = wire_await(wire)); json_decref(request))
        wire_reply(wire, request, "result", (map_is(request, "score") ? score : call)(native, request));
}

bool serve_native(Wire *wire, const ServicePlan *plan, Error *error) {
    Native native = {.offered = json_array()};
    bool is_loaded = load(&native, plan, error);
    if (is_loaded)
        serve(&native, wire);
    for (size_t i = 0; i < native.scorers.count; i++)
        if (native.scorers.items[i].builtin)
            reward_free(native.scorers.items[i].builtin);
    for (size_t i = 0; i < native.tools.count; i++)
        tool_free(native.tools.items[i]);
    free(native.scorers.items);
    free(native.tools.items);
    json_decref(native.offered);
    return is_loaded;
}
