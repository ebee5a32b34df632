#include "orchestrator/prompts.h"

#include "base/integers.h"
#include "base/log.h"
#include "base/random.h"
#include "text/shuffle.h"

#include <inttypes.h>

static bool build_from_row(const Prompts *prompts, const json_t *row, Prompt *prompt, Error *error) {
    const Job *job = prompts->job;
    bool needs_answer =
        !prompts->dataset || rewards_need_answer(job->env.rewards.items, job->env.rewards.count);
    PromptFormat format = {.prompt_key = job->data.prompt_key,
                           .answer_key = needs_answer ? job->data.answer_key : NULL,
                           .system = job->data.system,
                           .template = job->data.template,
                           .chat = job->data.chat,
                           .template_variables = job->data.template_variables,
                           .completion_key = prompts->job->data.completion_key,
                           .source = prompts->dataset ? "train" : task_names[job->task.kind]};
    return prompt_build(prompt, row, &format, prompts->assets->tokenizer, prompts->assets->chat, error) &&
           assets_check_ids(prompts->assets, &prompt->ids, error);
}

static bool blame_row(const Prompts *prompts, int64_t index, Error *error) {
    return error_wrap(error, "%s:%" PRId64, dataset_path(prompts->dataset),
                      dataset_line(prompts->dataset, index));
}

static bool read_prompt(const Prompts *prompts, int64_t index, Prompt *prompt, Error *error) {
    json_t *row = dataset_row(prompts->dataset, index, error);
    bool ok = row && (build_from_row(prompts, row, prompt, error) || blame_row(prompts, index, error));
    json_decref(row);
    return ok;
}

static bool make_prompt(const Prompts *prompts, int64_t position, Prompt *prompt, Error *error) {
    const Job *job = prompts->job;
    uint64_t key = random_at(random_at(random_at(job->seed, STREAM_TASK), prompts->use), (uint64_t)position);
    TaskPrompt made;
    task_make(&job->task, key, prompts->assets->source.config.vocab, &made);
    bool ok = true;
    if (made.ids) {
        for (int32_t i = 0; i < made.id_count; i++)
            PUSH(&prompt->ids, made.ids[i]);
        Buffer text = {0};
        tokenizer_decode(prompts->assets->tokenizer, made.ids, prompt->ids.count, false, &text);
        prompt->text = buffer_take(&text);
        prompt->source = string_clone(task_names[job->task.kind]);
    } else {
        json_t *row = json_pack("{ssss}", job->data.prompt_key, made.text, job->data.answer_key, made.answer);
        ok = build_from_row(prompts, row, prompt, error) ||
             error_wrap(error, "the task's prompt %s", made.text);
        json_decref(row);
        json_decref(prompt->row);
        prompt->row = NULL;
    }
    task_prompt_free(&made);
    return ok;
}

static bool check_length(const Prompts *prompts, int32_t tokens, Error *error) {
    const Job *job = prompts->job;
    int32_t context = prompts->assets->source.config.max_positions;
    if (job->data.max_prompt_tokens != JOB_AUTO && tokens > job->data.max_prompt_tokens)
        return error_set(error, "the prompt has %d tokens, and data.max_prompt_tokens is %d", tokens,
                         job->data.max_prompt_tokens);
    if ((int64_t)tokens + job->rollout.max_new_tokens > context)
        return error_set(
            error, "the prompt's %d tokens and rollout.max_new_tokens (%d) exceed the model's %d positions",
            tokens, job->rollout.max_new_tokens, context);
    return true;
}

static bool check_row(Prompts *prompts, int64_t index, Error *error) {
    Prompt prompt = {0};
    bool ok = read_prompt(prompts, index, &prompt, error);
    int32_t tokens = (int32_t)prompt.ids.count;
    prompt_free(&prompt);
    if (!ok)
        return false;
    if (check_length(prompts, tokens, error)) {
        PUSH(&prompts->rows, index);
        prompts->longest = LARGER(prompts->longest, tokens);
    } else if (prompts->job->data.long_prompts == JOB_LONG_PROMPTS_ERROR) {
        error_format(error, "%s (`data.long_prompts: skip` leaves such rows out)", error->message);
        return blame_row(prompts, index, error);
    }
    return true;
}

static bool open_file(Prompts *prompts, const char *path, int64_t wanted, Error *error) {
    prompts->dataset = dataset_open(path, error);
    if (!prompts->dataset)
        return false;
    int64_t read = 0;
    for (; read < dataset_count(prompts->dataset) && (int64_t)prompts->rows.count < wanted; read++)
        if (!check_row(prompts, read, error))
            return false;
    prompts->count = (int64_t)prompts->rows.count;
    if (prompts->count == 0)
        return error_wrap(error, "%s: every prompt is too long; of the last", path);
    if (prompts->count < read)
        log_warning("%s: left out %" PRId64 " of %" PRId64 " prompts as too long", path,
                    read - prompts->count, read);
    return true;
}

// Enough of a task's prompts are tried to meet each of its characters.
static bool open_task(Prompts *prompts, int64_t wanted, Error *error) {
    enum { TRIED = 256 };
    prompts->count = wanted;
    for (int64_t position = 0; position < TRIED; position++) {
        Prompt prompt = {0};
        bool ok = make_prompt(prompts, position, &prompt, error);
        prompts->longest = LARGER(prompts->longest, (int32_t)prompt.ids.count);
        prompt_free(&prompt);
        if (!ok || !check_length(prompts, prompts->longest, error))
            return false;
    }
    // A tokenizer that merges digits may cut an untried prompt into more pieces.
    if (!prompts->assets->has_builtin_tokenizer && prompts->job->task.kind != TASK_RANDOM)
        prompts->longest += prompts->job->task.length;
    return true;
}

bool prompts_open(Prompts *prompts, const Job *job, const Assets *assets, PromptUse use, Error *error) {
    *prompts = (Prompts){job, assets, use};
    const SetList *sets = use == PROMPTS_TRAIN ? &job->data.train : &job->data.eval;
    const char *path = sets->count ? sets->items[0].path : NULL;
    int64_t wanted = use == PROMPTS_TRAIN || job->eval.prompts == JOB_AUTO ? INT64_MAX : job->eval.prompts;
    if (wanted == 0)
        return true;
    if (path)
        return open_file(prompts, path, wanted, error);
    return job->task.kind == TASK_NONE || open_task(prompts, wanted, error);
}

void prompts_close(Prompts *prompts) {
    if (prompts->dataset)
        dataset_close(prompts->dataset);
    free(prompts->rows.items);
    *prompts = (Prompts){0};
}

Prompt prompts_at(const Prompts *prompts, int64_t position) {
    Prompt prompt = {0};
    Error error;
    bool ok;
    if (prompts->dataset) {
        bool shuffled = prompts->use == PROMPTS_TRAIN && prompts->job->data.shuffle;
        int64_t at =
            shuffled ? shuffled_row(prompts->job->seed, prompts->count, position) : position % prompts->count;
        ok = read_prompt(prompts, prompts->rows.items[at], &prompt, &error);
    } else {
        ok = make_prompt(prompts, position, &prompt, &error);
    }
    if (!ok)
        fatal("%s", error.message);
    if (prompt.ids.count > (size_t)prompts->longest)
        fatal("prompt %" PRId64 " is longer than any was at the start: has the data changed?", position);
    return prompt;
}
