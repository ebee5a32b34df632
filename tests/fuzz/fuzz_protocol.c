// What a user's program or interpreter says to its pool: a stream of frames, of which the first is `ready`.
// The first byte chooses which of the two it is.
#include "envs/calling.h"
#include "envs/pool/directory.h"
#include "envs/pool/worker.h"
#include "envs/scores.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

enum { CALLS = 4, GROUP = 2 };

static const RewardSpec python_reward = {REWARD_PYTHON, "first", 1e6};
static const ToolSpec python_tools[] = {{TOOL_PYTHON}, {TOOL_ENVIRONMENT}, {TOOL_ENVIRONMENT}};
static const ToolSpec program_tool = {TOOL_PROGRAM, .external = {"program"}};
static const EnvSpec specs[] = {{&python_reward, 1, python_tools, LENGTH(python_tools)},
                                {.tools = &program_tool, .tool_count = 1}};

static void note_progress(void *context, const EnvCall *call, double seconds_left) {
    (void)context, (void)call;
    REQUIRE(isfinite(seconds_left) && seconds_left >= 0);
}

// Whatever is kept of a reply ends up in the run's logs.
static void require_json(json_t *value) {
    char *text = json_dumps(value, 0);
    REQUIRE(text);
    free(text);
    json_decref(value);
}

static void read_as_rewards(const json_t *replies, bool takes_groups) {
    Scores group[GROUP] = {scores_create(1), scores_create(1)};
    scores_take(group, GROUP, 0, &(RewardSpec){0}, &(Catalog){.takes_groups = &takes_groups}, replies);
    REQUIRE(scores_count(group, RESULT_PENDING) == 0);
    for (int32_t i = 0; i < GROUP; i++) {
        REQUIRE(isfinite(scores_total(&group[i], &python_reward)));
        json_t *line = json_object();
        scores_describe(&group[i], &python_reward, line);
        require_json(line);
        scores_free(&group[i]);
    }
}

static void read_reply(json_t *reply) {
    Buffer answer = {0};
    json_object_set_new(reply, "target", json_integer(0));
    json_t *sent = json_pack("[o]", reply);
    call_batch_write_answer(&answer, (PoolReport){0}, sent);
    json_decref(sent);
    json_t *replies = call_batch_read_replies(answer.data, answer.size);
    read_as_rewards(replies, false);
    read_as_rewards(replies, true);
    require_json(calling_result(json_array_get(replies, 0)));
    json_decref(replies);
    buffer_free(&answer);
}

static void read_offer(const ServicePlans *plans, const EnvSpec *spec, json_t *offer) {
    Directory directory = {plans, &offer};
    Catalog catalog;
    Error error;
    if (directory_make_catalog(&directory, spec, &catalog, &error)) {
        json_t *row = json_pack("{ss}", "environment", "b");
        const json_t *tools;
        if (catalog_tools(&catalog, row, &tools, &error) && tools)
            require_json(json_deep_copy(tools));
        directory_tool(&directory, catalog_environment(&catalog, row), "f", &(Destination){0});
        json_decref(row);
    }
    catalog_free(&catalog);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    const EnvSpec *spec = &specs[data[0] % LENGTH(specs)];
    ServicePlans plans = plans_make(spec);
    EnvWorker *worker = CLONE(EnvWorker, &(EnvWorker){plans.items}, 1);
    worker->wire.speaks_json = worker->plan->kind == SERVICE_PYTHON;
    EnvCall calls[CALLS];
    for (int32_t i = 0; i < CALLS; i++) {
        calls[i] = (EnvCall){.request = {{(CallKind)i}, json_object()}, .to.lane = (Lane)(i % LANES)};
        env_worker_send(worker, &calls[i], 0);
    }
    WorkerNews news = {.progress = note_progress};
    buffer_append(&worker->wire.in, data + 1, size - 1);
    env_worker_hear(worker, &news, &(Error){0});
    if (worker->offer)
        read_offer(&plans, spec, worker->offer);
    for (EnvCall *call; (call = queue_pop(&news.finished));)
        read_reply(call->reply);
    for (int32_t i = 0; i < CALLS; i++)
        json_decref(calls[i].request.message);
    env_worker_free(worker);
    plans_free(&plans);
    return 0;
}
