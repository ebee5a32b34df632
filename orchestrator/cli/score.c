// `baton score`: the ids of prompts and completions, and the completions' log-probabilities.
#include "orchestrator/cli/commands.h"

#include "base/json_values.h"
#include "base/log.h"
#include "model/architecture.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/data/data_file.h"
#include "orchestrator/data/job_sizes.h"
#include "trainer/scorer.h"

#include <stdio.h>

typedef struct {
    Assets assets;
    VECTOR(Episode) episodes;
    int32_t longest;
    Device *device;
    void *memory;
    Shards weights;
    Model model;
    Scorer scorer;
} Scoring;

static bool append_completion(const Assets *assets, const json_t *row, TokenList *ids, Error *error) {
    const json_t *text = json_object_get(row, "completion");
    if (text && !json_is_null(text) && !json_is_string(text))
        return error_set(error, "`completion` must be text");
    if (json_is_string(text) && !tokenizer_encode(assets->tokenizer, json_string_value(text),
                                                  json_string_length(text), false, ids, error))
        return false;
    if (ids->count > (size_t)assets->source.config.max_positions)
        return error_set(error, "its %zu tokens exceed the model's %d positions", ids->count,
                         assets->source.config.max_positions);
    return assets_check_ids(assets, ids, error);
}

static bool add_row(Scoring *scoring, const json_t *row, Error *error) {
    const Assets *assets = &scoring->assets;
    Prompt prompt;
    if (!prompt_build(&prompt, row, &(PromptFormat){"prompt"}, assets->tokenizer, assets->chat, error))
        return false;
    size_t prompt_length = prompt.ids.count;
    bool ok = append_completion(assets, row, &prompt.ids, error);
    if (ok) {
        int64_t id = (int64_t)scoring->episodes.count;
        Episode episode = episode_create(id, id, prompt.ids.items, (int32_t)prompt_length);
        for (size_t i = prompt_length; i < prompt.ids.count; i++)
            episode_append(&episode, prompt.ids.items[i], 0, 0);
        PUSH(&scoring->episodes, episode);
        scoring->longest = LARGER(scoring->longest, (int32_t)prompt.ids.count);
    }
    prompt_free(&prompt);
    return ok;
}

static bool read_rows(Scoring *scoring, const char *path, Error *error) {
    Dataset *dataset = data_file_open(path, NULL, NULL, error);
    if (!dataset)
        return false;
    bool ok = true;
    for (int64_t i = 0; ok && i < dataset_count(dataset); i++) {
        json_t *row = dataset_row(dataset, i, error);
        ok = row && (add_row(scoring, row, error) || dataset_blame(dataset, i, error));
        json_decref(row);
    }
    dataset_close(dataset);
    return ok;
}

static size_t place(Scoring *scoring, Arena arena) {
    const ModelConfig *config = &scoring->assets.source.config;
    const int32_t usual_tokens = 2048;
    shards_allocate(&scoring->weights, &arena);
    scoring->model =
        (Model){scoring->device, config, &scoring->weights, angles_allocate(config, scoring->longest, &arena),
                .leaves = model_leaves(config)};
    scorer_free(&scoring->scorer);
    scoring->scorer = scorer_allocate(&scoring->model, LARGER(scoring->longest, usual_tokens),
                                      scoring->longest, KEEP_NOTHING, &arena);
    return arena.used;
}

static bool load_model(Scoring *scoring, DeviceKind kind, Error *error) {
    const ModelSource *source = &scoring->assets.source;
    if (!assets_check_device(&scoring->assets, ROLE_REFERENCE, kind, error))
        return false;
    Device *device = scoring->device = device_open((DeviceRequest){kind, .exact = true}, error);
    if (!device)
        return false;
    scoring->weights = shards_create(device, &source->table, ONE_DEVICE, 0, device->operand);
    size_t bytes = place(scoring, (Arena){0}), available = device->ops->free_bytes(device);
    if (bytes > available || !(scoring->memory = device->ops->allocate(device, bytes)))
        return error_set(error, "the model is too large: scoring needs %.1f GiB, and %s has %.1f GiB free",
                         (double)bytes / (1 << 30), device->name, (double)available / (1 << 30));
    place(scoring, (Arena){.base = scoring->memory, .capacity = bytes});
    angles_upload(&scoring->model, scoring->longest);
    model_source_load(source, &scoring->weights, 0, NULL);
    return true;
}

static void print_episode(const Episode *episode, const float *logprobs) {
    int32_t length = episode->completion_length;
    json_t *line = json_pack(
        "{s:o, s:o, s:o}", "prompt_ids", json_ids(episode->tokens, episode->prompt_length), "completion_ids",
        json_ids(episode_completion(episode), length), "logprobs", json_floats(logprobs, length));
    if (json_dumpf(line, stdout, JSON_LINE_FLAGS) != 0 || putchar('\n') == EOF || fflush(stdout) != 0)
        fatal("cannot write the output");
    json_decref(line);
}

// Scores each run of rows that have a completion, and prints as it goes.
static void score_all(Scoring *scoring) {
    Episode *next = scoring->episodes.items, *end = next + scoring->episodes.count;
    while (next < end) {
        int32_t count = 0;
        while (next + count < end && next[count].completion_length > 0)
            count++;
        MicroBatchList micro = pack_episodes(next, count, scoring->scorer.activations.limits.rows);
        for (size_t i = 0; i < micro.count; i++) {
            float *logprobs = scorer_score(&scoring->scorer, micro.items[i], 1, 1);
            for (int32_t j = 0, at = 0; j < micro.items[i].count; j++, at += next++->completion_length)
                print_episode(next, logprobs + at);
            free(logprobs);
        }
        free(micro.items);
        if (count == 0)
            print_episode(next++, NULL);
    }
}

static void scoring_free(Scoring *scoring) {
    scorer_free(&scoring->scorer);
    shards_free(&scoring->weights);
    if (scoring->memory)
        scoring->device->ops->release(scoring->device, scoring->memory);
    if (scoring->device)
        scoring->device->ops->close(scoring->device);
    episodes_free(scoring->episodes.items, (int32_t)scoring->episodes.count);
    assets_close(&scoring->assets);
}

int command_score(int argc, char **argv) {
    static const char *const devices[] = {"auto", "cpu", "cuda", NULL}; // of JobDevice
    Option options[] = {{"--device", "auto", devices}, {0}};
    Operands names = {2, 2, "a model and a file are needed"};
    Scoring scoring = {0};
    Error error;
    bool ok = options_parse(argc, argv, options, &names, &error) &&
              assets_open(&scoring.assets, (JobModel){names.items[0]}, false, NULL, &error) &&
              read_rows(&scoring, names.items[1], &error) &&
              load_model(&scoring, job_device_kind((JobDevice)options[0].choice), &error);
    if (ok)
        score_all(&scoring);
    scoring_free(&scoring);
    return ok ? EXIT_DONE : log_bad_input(&error);
}
