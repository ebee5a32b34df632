// tool_gradient CASES.json
//
// For each case of the list, writes the gradient of one update, as raw floats in table order, to the
// case's `output`, and prints a line of JSON about it. One process serves all, since a GPU is slow to open.
#include "tests/support/devices.h"
#include "tests/trainer/learner.h"
#include "trainer/advantages.h"

#include "base/files.h"

static double number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    REQUIRE(json_is_number(value));
    return json_number_value(value);
}

static double item(const json_t *object, const char *key, size_t index) {
    const json_t *value = json_array_get(json_object_get(object, key), index);
    REQUIRE(json_is_number(value));
    return json_number_value(value);
}

static Episode read_episode(const json_t *json, int64_t id) {
    size_t prompt_length = json_array_size(json_object_get(json, "prompt_ids"));
    size_t length = json_array_size(json_object_get(json, "completion_ids"));
    int32_t *prompt = NEW(int32_t, prompt_length);
    for (size_t i = 0; i < prompt_length; i++)
        prompt[i] = (int32_t)item(json, "prompt_ids", i);
    Episode episode = episode_create(id, (int64_t)number(json, "group"), prompt, (int32_t)prompt_length);
    free(prompt);
    for (size_t i = 0; i < length; i++)
        episode_append(&episode, (int32_t)item(json, "completion_ids", i), (float)item(json, "old", i), 0);
    episode.reference_logprobs = NEW(float, length);
    for (size_t i = 0; i < length; i++)
        episode.reference_logprobs[i] = (float)item(json, "reference", i);
    episode.advantage = (float)number(json, "advantage");
    return episode;
}

static LearnerSettings read_settings(const json_t *json) {
    return (LearnerSettings){(int32_t)number(json, "micro_tokens"),
                             json_is_true(json_object_get(json, "recompute")),
                             (float)number(json, "temperature"),
                             {.clip_low = number(json, "clip_low"),
                              .clip_high = number(json, "clip_high"),
                              .dual_clip = number(json, "dual_clip"),
                              .clamp = true,
                              .kl = number(json, "kl"),
                              .kl_estimator = KL_K3}};
}

static void write_gradient(const Gradient *gradient, const char *path) {
    float *whole = NEW(float, gradient->total.table->elements);
    download_gradient(whole, gradient);
    Error error;
    if (!file_write_atomic(path, whole, (size_t)gradient->total.table->elements * sizeof *whole, &error))
        fatal("%s", error.message);
    free(whole);
}

static void describe(const Learner *learner, size_t micro_batches, LossTotals totals) {
    const ParamTable *table = learner->weights.table;
    json_t *sizes = json_object();
    for (const Param *param = table->params; param < table->params + table->count; param++)
        json_object_set_new(sizes, param->name, json_integer(param->rows * param->cols));
    json_t *line = json_pack("{s:o, s:i, s:i, s:f, s:f}", "sizes", sizes, "micro_batches", (int)micro_batches,
                             "chunk_rows", learner->trainer.scorer.head.capacity, "loss", totals.loss,
                             "clipped", totals.clipped);
    if (!line)
        fatal("the loss is not finite");
    json_dumpf(line, stdout, 0);
    putchar('\n');
    json_decref(line);
}

static void run_case(Device *device, Group *group, const json_t *json) {
    ModelSource source;
    Error error;
    if (!model_source_open(&source, json_string_value(json_object_get(json, "model")), false, &error))
        fatal("%s", error.message);
    const json_t *listed = json_object_get(json, "episodes");
    int32_t count = (int32_t)json_array_size(listed);
    Episode *episodes = NEW(Episode, count);
    for (int32_t i = 0; i < count; i++)
        episodes[i] = read_episode(json_array_get(listed, (size_t)i), i);
    assign_weights(episodes, count, &(Algorithm){.aggregation = (Aggregation)number(json, "aggregation")},
                   (int32_t)number(json, "max_new_tokens"));

    LearnerSettings settings = read_settings(json);
    for (int32_t i = 0; i < count; i++)
        settings.length = LARGER(settings.length, episodes[i].prompt_length + episodes[i].completion_length);
    Learner *learner = learner_create(device, group, &source, settings);
    MicroBatchList micro = pack_episodes(episodes, count, learner->settings.micro_tokens);
    describe(learner, micro.count, learner_accumulate(learner, micro));
    write_gradient(&learner->trainer.gradient, json_string_value(json_object_get(json, "output")));
    free(micro.items);
    learner_free(learner);
    episodes_free(episodes, count);
    model_source_close(&source);
}

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    json_t *cases = json_load_file(arguments[1], 0, NULL);
    REQUIRE(json_is_array(cases));
    Device *device = test_device_open();
    Group *group = group_alone();
    for (size_t i = 0; i < json_array_size(cases); i++)
        run_case(device, group, json_array_get(cases, i));
    group->ops->close(group);
    test_device_close(device);
    json_decref(cases);
    return EXIT_DONE;
}
