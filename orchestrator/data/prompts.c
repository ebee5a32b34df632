#include "orchestrator/data/prompts.h"

#include "base/integers.h"
#include "base/random.h"
#include "orchestrator/data/columns.h"
#include "orchestrator/data/reward_sources.h"
#include "orchestrator/data/row_prompt.h"
#include "orchestrator/data/row_rewards.h"
#include "orchestrator/data/statement_tests.h"
#include "orchestrator/data/survey.h"
#include "orchestrator/spec/step_size.h"
#include "text/mixture.h"
#include "text/shuffle.h"

#include <inttypes.h>

static bool make_prompt(const Prompts *prompts, int64_t position, Prompt *prompt, Error *error) {
    const Job *job = prompts->job;
    const PromptSet *set = prompts->sets.items;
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
        prompt->source = string_clone(set->name);
    } else {
        json_t *row = json_pack("{ssss}", job->data.prompt_key, made.text, job->data.answer_key, made.answer);
        if (set->format.completion_key)
            json_object_set_new(row, set->format.completion_key, json_string(made.answer));
        ok =
            row_prompt_build(set, row, prompt, error) || error_wrap(error, "the task's prompt %s", made.text);
        json_decref(row);
        json_decref(prompt->row);
        prompt->row = NULL;
    }
    task_prompt_free(&made);
    return ok;
}

// Enough of a task's prompts are tried to meet each of its characters.
static bool open_task(Prompts *prompts, int64_t wanted, Error *error) {
    enum { TRIED = 256 };
    const Job *job = prompts->job;
    if (job->task.kind == TASK_RANDOM && job->data.completion_key)
        return error_set(error, "the task `random` has no answers for sft to learn");
    PUSH(&prompts->sets, prompt_set_create(job, prompts->assets, prompts->use, &(JobSet){0},
                                           string_clone(task_names[job->task.kind])));
    prompts->count = wanted;
    for (int64_t position = 0; position < TRIED; position++) {
        Prompt prompt = {0};
        bool ok = make_prompt(prompts, position, &prompt, error) &&
                  prompt_set_check_length(prompts->sets.items, &(Prompt){.ids = prompt.ids}, error);
        prompts->longest = LARGER(prompts->longest, (int32_t)prompt.ids.count);
        prompt_free(&prompt);
        if (!ok)
            return false;
    }
    // A tokenizer that merges digits may cut an untried prompt into more pieces.
    if (!prompts->assets->has_builtin_tokenizer && job->task.kind != TASK_RANDOM)
        prompts->longest += job->task.length;
    return true;
}

static double *weights_of(const SetList *sets) {
    double *weights = NEW(double, sets->count);
    bool any = false;
    for (int32_t i = 0; i < sets->count; i++) {
        any = any || sets->items[i].weight > 0;
        weights[i] = sets->items[i].weight > 0 ? sets->items[i].weight : 1;
    }
    if (any)
        return weights;
    free(weights);
    return NULL;
}

static const SetList *sets_for(const Job *job, PromptUse use) {
    return use == PROMPTS_TRAIN ? &job->data.train : &job->data.eval;
}

static bool add_set(Prompts *prompts, const SetList *sets, int32_t index, Error *error) {
    PUSH(&prompts->sets, prompt_set_of_list(prompts->job, prompts->assets, prompts->use, sets, index));
    return prompt_set_open(&prompts->sets.items[index], sets->items[index].path, error);
}

// Checks the first rows in all but their lengths.
static bool read_rows(PromptSet *set, int64_t wanted, bool are_scored, Error *error) {
    set->count = SMALLER(set->count, wanted);
    bool ok = true;
    for (int64_t row = 0; ok && row < set->count; row++) {
        Prompt prompt;
        ok = row_prompt_read(set, row, &prompt, error) &&
             (!are_scored || row_rewards_check(set, prompt.row, error) ||
              dataset_blame(set->dataset, row, error));
        prompt_free(&prompt);
    }
    return ok;
}

static bool note_columns(Prompts *prompts, const PromptSet *set, Error *error) {
    if (!prompts->columns && columns_are_wanted(prompts->job))
        prompts->columns = json_object();
    return !prompts->columns || columns_gather(prompts->columns, set, error);
}

static bool open_sets(Prompts *prompts, const SetList *sets, int64_t wanted, Error *error) {
    prompts->weights = weights_of(sets);
    for (int32_t i = 0; i < sets->count; i++) {
        if (!add_set(prompts, sets, i, error))
            return false;
        PromptSet *set = &prompts->sets.items[i];
        int32_t longest = 0;
        if (!(prompts->assets ? survey_set(set, wanted, &longest, error)
                              : read_rows(set, wanted, true, error)))
            return false;
        if (!statement_tests_check(set, error) || !note_columns(prompts, set, error))
            return false;
        prompts->count += set->count;
        prompts->longest = LARGER(prompts->longest, longest);
        prompts->hash =
            i == 0 ? dataset_hash(set->dataset) : random_at(prompts->hash, dataset_hash(set->dataset));
    }
    return true;
}

static bool check_size(const Prompts *prompts, Error *error) {
    Contradiction excess =
        step_size_excess(prompts->job, prompts->use == PROMPTS_EVAL ? prompts->count : 0, prompts->longest);
    return !excess.key || error_set(error, "%s", excess.reason);
}

bool prompts_open(Prompts *prompts, const Job *job, const Assets *assets, PromptUse use, Error *error) {
    *prompts = (Prompts){job, assets, use};
    int64_t wanted = use == PROMPTS_TRAIN || job->eval.prompts == JOB_AUTO ? INT64_MAX : job->eval.prompts;
    if (wanted == 0)
        return true;
    bool ok = job->task.kind == TASK_NONE ? open_sets(prompts, sets_for(job, use), wanted, error)
                                          : open_task(prompts, wanted, error);
    return ok && check_size(prompts, error) && (use != PROMPTS_TRAIN || reward_sources_check(prompts, error));
}

bool prompts_open_unchecked(Prompts *prompts, const Job *job, PromptUse use, Error *error) {
    *prompts = (Prompts){job, .use = use};
    bool ok = true;
    for (int32_t i = 0; ok && i < sets_for(job, use)->count; i++)
        ok = add_set(prompts, sets_for(job, use), i, error);
    return ok;
}

bool prompts_open_file(Prompts *prompts, const Job *job, const Assets *assets, const char *location,
                       Error *error) {
    *prompts = (Prompts){job, assets, PROMPTS_GIVEN, .longest = INT32_MAX};
    PUSH(&prompts->sets, prompt_set_of_file(job, assets, location));
    PromptSet *set = prompts->sets.items;
    bool ok = prompt_set_open(set, location, error);
    prompts->count = set->count;
    return ok && read_rows(set, set->count, false, error) && statement_tests_check(set, error) &&
           note_columns(prompts, set, error);
}

void prompts_close(Prompts *prompts) {
    for (size_t i = 0; i < prompts->sets.count; i++)
        prompt_set_free(&prompts->sets.items[i]);
    free(prompts->sets.items);
    free(prompts->weights);
    json_decref(prompts->columns);
    *prompts = (Prompts){0};
}

// Which of `count` prompts comes at a position.
static int64_t order(const Prompts *prompts, uint64_t seed, int64_t count, int64_t position) {
    bool shuffled = prompts->use == PROMPTS_TRAIN && prompts->job->data.shuffle;
    return shuffled ? shuffled_row(seed, count, position) : position % count;
}

// The row at a position, and in `*set` its set.
static int64_t locate(const Prompts *prompts, int64_t position, const PromptSet **set) {
    uint64_t seed = prompts->job->seed;
    if (prompts->weights) {
        MixturePlace place = mixture_at(prompts->weights, (int32_t)prompts->sets.count, position);
        *set = &prompts->sets.items[place.set];
        // Two sets of one size must not move in step.
        return prompt_set_row(
            *set, order(prompts, seed ^ random_mix((uint64_t)place.set), (*set)->count, place.position));
    }
    int64_t index = order(prompts, seed, prompts->count, position);
    for (*set = prompts->sets.items; index >= (*set)->count; ++*set)
        index -= (*set)->count;
    return prompt_set_row(*set, index);
}

const PromptSet *prompts_set_at(const Prompts *prompts, int64_t position) {
    const PromptSet *set = prompts->sets.items;
    if (prompts->sets.count > 1)
        locate(prompts, position, &set);
    return set;
}

bool prompts_blame(const Prompts *prompts, int64_t position, Error *error) {
    const PromptSet *set = prompts->sets.items;
    if (!set->dataset)
        return error_wrap(error, "the task's prompt %" PRId64, position);
    int64_t row = locate(prompts, position, &set);
    return dataset_blame(set->dataset, row, error);
}

bool prompts_read(const Prompts *prompts, int64_t position, Prompt *prompt, Error *error) {
    *prompt = (Prompt){0};
    const PromptSet *set = prompts->sets.items;
    int64_t row = set->dataset ? locate(prompts, position, &set) : -1;
    // Only some of a task's prompts are tried at the start.
    bool ok =
        (set->dataset ? row_prompt_read(set, row, prompt, error)
                      : make_prompt(prompts, position, prompt, error)) &&
        (prompt->ids.count <= (size_t)prompts->longest ||
         error_set(error, "prompt %" PRId64 " has %zu tokens, more than any seemed to have at the start",
                   position, prompt->ids.count));
    if (!ok)
        prompt_free(prompt);
    else if (prompt->row && prompts->columns)
        json_object_update_missing(prompt->row, prompts->columns);
    return ok;
}

Prompt prompts_at(const Prompts *prompts, int64_t position) {
    Prompt prompt;
    Error error;
    if (!prompts_read(prompts, position, &prompt, &error))
        fatal("%s", error.message);
    return prompt;
}
