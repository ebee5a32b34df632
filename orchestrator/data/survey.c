#include "orchestrator/data/survey.h"

#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/data/outline.h"
#include "text/prompt_bound.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    SMALL_SET = 16384, // every prompt of one is built
    SAMPLE = 1024,     // of a large set, as many of the first are built, and as many of the largest
    CHUNK = 256,       // rows that a thread takes at a time
    MAX_THREADS = 32
};

typedef enum { ROW_BOUNDED, ROW_MEASURED, ROW_SKIPPED } RowState;

typedef struct {
    const PromptSet *set;
    int64_t count;
    int32_t *tokens; // [count] the exact figure of a measured row, and otherwise a bound
    uint8_t *states; // [count] each a RowState
    atomic_bool has_false_bound;
} Survey;

// What one thread needs.
typedef struct {
    RowReader reader;
    PromptBounder bounder;
    Error error;
} Surveyor;

typedef struct Pass Pass;
struct Pass {
    Survey *survey;
    bool (*visit)(const Pass *pass, Surveyor *surveyor, int64_t row);
    int32_t above;             // only rows whose bound exceeds it are built
    _Atomic int64_t next, end; // the first row that fails becomes the end
};

static bool bound_row(const Pass *pass, Surveyor *surveyor, int64_t row) {
    Survey *survey = pass->survey;
    PromptFormat format;
    json_t *fields = row_reader_at(&surveyor->reader, row, &surveyor->error);
    bool is_sound = fields && prompt_set_format(survey->set, fields, &format, &surveyor->error) &&
                    prompt_set_check_scorable(survey->set, fields, &surveyor->error);
    int32_t bound = is_sound ? prompt_bound(&surveyor->bounder, fields, &format) : PROMPT_UNBOUNDED;
    json_decref(fields);
    if (survey->states[row] == ROW_BOUNDED)
        survey->tokens[row] = bound;
    else if (survey->tokens[row] > bound)
        survey->has_false_bound = true;
    return true;
}

static bool build_row(const Pass *pass, Surveyor *surveyor, int64_t row) {
    Survey *survey = pass->survey;
    const PromptSet *set = survey->set;
    if (survey->states[row] != ROW_BOUNDED || survey->tokens[row] <= pass->above)
        return true;
    Error *error = &surveyor->error;
    Prompt prompt;
    if (!prompt_set_read(set, row, &prompt, error))
        return false;
    if (!prompt_set_check_scorable(set, prompt.row, error)) {
        prompt_free(&prompt);
        return prompt_set_blame(set, row, error);
    }
    int32_t tokens = (int32_t)prompt.ids.count;
    bool fits = prompt_set_check_length(set, &prompt, error);
    prompt_free(&prompt);
    if (!fits && set->job->data.long_prompts == JOB_LONG_PROMPTS_ERROR) {
        error_format(error, "%s (`data.long_prompts: skip` leaves such rows out)", error->message);
        return prompt_set_blame(set, row, error);
    }
    if (tokens > survey->tokens[row])
        survey->has_false_bound = true;
    survey->tokens[row] = tokens;
    survey->states[row] = fits ? ROW_MEASURED : ROW_SKIPPED;
    return true;
}

static Surveyor *surveyor_create(const PromptSet *set) {
    Surveyor *surveyor = NEW(Surveyor, 1);
    surveyor->reader = dataset_reader(set->dataset, (const char *const *)set->keys.items);
    surveyor->bounder = (PromptBounder){set->assets->tokenizer, set->assets->chat};
    return surveyor;
}

static void surveyor_free(Surveyor *surveyor) {
    row_reader_free(&surveyor->reader);
    free(surveyor);
}

static void *work(void *context) {
    Pass *pass = context;
    Surveyor *surveyor = surveyor_create(pass->survey->set);
    for (int64_t first; (first = atomic_fetch_add(&pass->next, CHUNK)) < pass->end;) {
        for (int64_t row = first; row < first + CHUNK && row < pass->end; row++) {
            if (pass->visit(pass, surveyor, row))
                continue;
            int64_t end = pass->end;
            while (row < end && !atomic_compare_exchange_weak(&pass->end, &end, row))
                continue;
        }
    }
    surveyor_free(surveyor);
    return NULL;
}

static int64_t thread_count(const Job *job) {
    cpu_set_t cores;
    if (job->threads != JOB_AUTO)
        return SMALLER(job->threads, MAX_THREADS);
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? SMALLER(CPU_COUNT(&cores), MAX_THREADS) : 1;
}

static bool run(Pass *pass, Error *error) {
    const PromptSet *set = pass->survey->set;
    int64_t end = pass->end, helpers = SMALLER(thread_count(set->job) - 1, (end - pass->next) / CHUNK),
            started = 0;
    pthread_t threads[MAX_THREADS];
    while (started < helpers && pthread_create(&threads[started], NULL, work, pass) == 0)
        started++;
    work(pass);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    if (pass->end == end)
        return true;
    // Whichever thread met the first bad row, this one tells of it.
    Surveyor *surveyor = surveyor_create(set);
    if (pass->visit(pass, surveyor, pass->end))
        error_format(&surveyor->error, "%s: the file has changed since it was opened",
                     dataset_path(set->dataset));
    *error = surveyor->error;
    surveyor_free(surveyor);
    return false;
}

static int64_t count_above(const Survey *survey, int32_t tokens) {
    int64_t count = 0;
    for (int64_t row = 0; row < survey->count; row++)
        count += (survey->states[row] == ROW_BOUNDED) & (survey->tokens[row] > tokens);
    return count;
}

static bool build_above(Survey *survey, int32_t tokens, Error *error) {
    int64_t count = count_above(survey, tokens);
    if (count > (int64_t)8 * SMALL_SET)
        log_info("%s: measuring %" PRId64 " prompts", dataset_path(survey->set->dataset), count);
    return count == 0 || run(&(Pass){survey, build_row, tokens, 0, survey->count}, error);
}

static int32_t longest_of(const Survey *survey, RowState state) {
    int32_t longest = 0;
    for (int64_t row = 0; row < survey->count; row++)
        if (survey->states[row] == state)
            longest = LARGER(longest, survey->tokens[row]);
    return longest;
}

// The least figure, up to the limit, that at most a sample of the bounds exceed.
static int32_t sample_threshold(const Survey *survey) {
    int32_t low = longest_of(survey, ROW_MEASURED), high = LARGER(prompt_set_limit(survey->set), 0);
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (count_above(survey, middle) <= SAMPLE)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool survey_by_bounds(Survey *survey, Error *error) {
    const PromptSet *set = survey->set;
    if (!run(&(Pass){survey, build_row, 0, 0, SAMPLE}, error) ||
        !run(&(Pass){survey, bound_row, 0, 0, survey->count}, error) ||
        !build_above(survey, sample_threshold(survey), error))
        return false;
    int32_t allowed = outline_longest_allowed(set->job, set->assets, longest_of(survey, ROW_MEASURED));
    return build_above(survey, SMALLER(allowed, prompt_set_limit(set)), error) &&
           (!survey->has_false_bound || build_above(survey, 0, error));
}

// Where a text's words can make its row a bad one, or it has a completion to measure, bounds are of no use.
static bool can_bound(const PromptSet *set) {
    const Assets *assets = set->assets;
    return !set->format.completion_key && tokenizer_takes_any_text(assets->tokenizer) &&
           tokenizer_size(assets->tokenizer) <= assets->source.config.vocab;
}

// Ends the survey with the row that makes `wanted` fit.
static bool survey_first(Survey *survey, int64_t wanted, Error *error) {
    int64_t end = 0;
    for (int64_t missing = wanted; missing > 0 && end < survey->count;) {
        int64_t first = end;
        end = SMALLER(survey->count, first + missing);
        if (!run(&(Pass){survey, build_row, 0, first, end}, error))
            return false;
        for (int64_t row = first; row < end; row++)
            missing -= survey->states[row] == ROW_MEASURED;
    }
    survey->count = end;
    return true;
}

static bool note_skipped(PromptSet *set, const Survey *survey, Error *error) {
    const char *path = dataset_path(set->dataset);
    for (int64_t row = 0; row < survey->count; row++)
        if (survey->states[row] == ROW_SKIPPED)
            PUSH(&set->skipped, (int32_t)row);
    set->count = survey->count - (int64_t)set->skipped.count;
    if (set->count == 0) {
        Prompt last;
        if (prompt_set_read(set, survey->count - 1, &last, error))
            prompt_set_check_length(set, &last, error);
        prompt_free(&last);
        return error_wrap(error, "%s: every prompt is too long; of the last", path);
    }
    if (set->skipped.count > 0)
        log_warning("%s: left out %zu of %" PRId64 " prompts as too long", path, set->skipped.count,
                    survey->count);
    return true;
}

bool survey_set(PromptSet *set, int64_t wanted, int32_t *longest, Error *error) {
    int64_t count = dataset_count(set->dataset);
    Survey survey = {set, count, NEW(int32_t, count), NEW(uint8_t, count)};
    for (int64_t row = 0; row < count; row++)
        survey.tokens[row] = PROMPT_UNBOUNDED;
    bool ok;
    if (wanted < count)
        ok = survey_first(&survey, wanted, error);
    else
        ok = count > SMALL_SET && can_bound(set) ? survey_by_bounds(&survey, error)
                                                 : build_above(&survey, 0, error);
    ok = ok && note_skipped(set, &survey, error);
    *longest = LARGER(longest_of(&survey, ROW_MEASURED), longest_of(&survey, ROW_BOUNDED));
    free(survey.tokens);
    free(survey.states);
    return ok;
}
