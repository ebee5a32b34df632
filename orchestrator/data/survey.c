#include "orchestrator/data/survey.h"

#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/data/job_sizes.h"
#include "orchestrator/data/row_prompt.h"
#include "orchestrator/data/row_rewards.h"
#include "text/prompt_bound.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    EXACT_ROWS = 16384, // so many of a set's first prompts are all tokenized
    CHUNK = 256,        // rows that a thread takes at a time
    MAX_THREADS = 32,
    TOO_LONG = -1
};

typedef struct {
    const PromptSet *set;
    int32_t *tokens;           // [rows] each prompt's tokens, a bound on them, or TOO_LONG
    int32_t harmless;          // a bound up to this may stand for the exact figure
    _Atomic int64_t next, end; // the rows at hand; the first that fails becomes the end
} Survey;

static bool count_tokens(const Survey *survey, const json_t *row, int32_t *tokens, Error *error) {
    const PromptSet *set = survey->set;
    PromptFormat format;
    if (survey->harmless > 0 && row_prompt_format(set, row, &format, error)) {
        *tokens = prompt_bound(row, &format, set->assets->tokenizer, set->assets->chat);
        if (*tokens <= survey->harmless)
            return true;
    }
    Prompt prompt;
    if (!row_prompt_build(set, row, &prompt, error))
        return false;
    *tokens = prompt_set_check_length(set, &prompt, error) ? (int32_t)prompt.ids.count : TOO_LONG;
    prompt_free(&prompt);
    return *tokens != TOO_LONG || set->job->data.long_prompts == JOB_LONG_PROMPTS_SKIP ||
           error_set(error, "%s (`data.long_prompts: skip` leaves such rows out)", error->message);
}

static bool check_row(const Survey *survey, int64_t index, Error *error) {
    const PromptSet *set = survey->set;
    json_t *row = dataset_row(set->dataset, index, error);
    bool ok =
        row &&
        ((count_tokens(survey, row, &survey->tokens[index], error) && row_rewards_check(set, row, error)) ||
         dataset_blame(set->dataset, index, error));
    json_decref(row);
    return ok;
}

static void *work(void *context) {
    Survey *survey = context;
    Error ignored;
    for (int64_t first; (first = atomic_fetch_add(&survey->next, CHUNK)) < survey->end;) {
        for (int64_t row = first; row < first + CHUNK && row < survey->end; row++) {
            if (check_row(survey, row, &ignored))
                continue;
            int64_t end = survey->end;
            while (row < end && !atomic_compare_exchange_weak(&survey->end, &end, row))
                continue;
        }
    }
    return NULL;
}

static int64_t thread_count(const Job *job) {
    cpu_set_t cores;
    if (job->threads != JOB_AUTO)
        return SMALLER(job->threads, MAX_THREADS);
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? SMALLER(CPU_COUNT(&cores), MAX_THREADS) : 1;
}

static bool check_rows(Survey *survey, int64_t first, int64_t end, Error *error) {
    survey->next = first;
    survey->end = end;
    int64_t helpers = SMALLER(thread_count(survey->set->job) - 1, (end - first) / CHUNK), started = 0;
    pthread_t threads[MAX_THREADS];
    while (started < helpers && pthread_create(&threads[started], NULL, work, survey) == 0)
        started++;
    work(survey);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    // Whichever thread met the first bad row, this one tells of it.
    return survey->end == end || (check_row(survey, survey->end, error) &&
                                  error_set(error, "%s: the file has changed since it was opened",
                                            dataset_path(survey->set->dataset)));
}

// The largest bound that changes nothing, where some prompt has `longest` tokens. It is 0 if only tokenizing
// can tell whether a row is a good one.
static int32_t harmless_bound(const PromptSet *set, int32_t longest) {
    const Assets *assets = set->assets;
    if (longest == 0 || !tokenizer_takes_any_text(assets->tokenizer) ||
        tokenizer_size(assets->tokenizer) > assets->source.config.vocab)
        return 0;
    return SMALLER(job_sizes_longest_allowed(set->job, assets, longest), prompt_set_limit(set));
}

static bool report_skipped(const PromptSet *set, int64_t rows, Error *error) {
    const char *path = dataset_path(set->dataset);
    if (set->count == 0) {
        Prompt last;
        if (row_prompt_read(set, rows - 1, &last, error))
            prompt_set_check_length(set, &last, error);
        prompt_free(&last);
        return error_wrap(error, "%s: every prompt is too long; of the last", path);
    }
    if (set->skipped.count > 0)
        log_warning("%s: left out %zu of %" PRId64 " prompts as too long", path, set->skipped.count, rows);
    return true;
}

bool survey_set(PromptSet *set, int64_t wanted, int32_t *longest, Error *error) {
    int64_t rows = dataset_count(set->dataset), row = 0;
    Survey survey = {set, NEW(int32_t, rows)};
    bool ok = true;
    *longest = 0;
    for (set->count = 0; ok && row < rows && set->count < wanted;) {
        int64_t end = row + SMALLER(wanted - set->count, (row ? rows : SMALLER(rows, EXACT_ROWS)) - row);
        if (end - row > 8 * (int64_t)EXACT_ROWS)
            log_info("%s: checking %" PRId64 " rows", dataset_path(set->dataset), end);
        for (ok = check_rows(&survey, row, end, error); ok && row < end; row++) {
            if (survey.tokens[row] == TOO_LONG)
                PUSH(&set->skipped, (int32_t)row);
            *longest = LARGER(*longest, survey.tokens[row]);
        }
        set->count = row - (int64_t)set->skipped.count;
        if (row == EXACT_ROWS)
            survey.harmless = harmless_bound(set, *longest);
    }
    free(survey.tokens);
    return ok && report_skipped(set, row, error);
}
