// `baton reward`: a job's rewards for given completions, through the same pool, and with no model.
#include "orchestrator/cli/commands.h"

#include "base/log.h"
#include "base/terminal.h"
#include "comm/cores.h"
#include "orchestrator/cli/rehearsal.h"
#include "orchestrator/data/prompts.h"
#include "orchestrator/data/row_rewards.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/worker/environments.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { WINDOW = 1024 }; // rows under way

typedef struct {
    Ticket ticket;
    json_t *replies;
} Answer;

typedef struct {
    Job job;
    EnvPool *pool;
    Prompts rows;
    Rehearsal *window; // [WINDOW] each at its first row's place
    int64_t begun, printed;
    VECTOR(Answer) answers;
    Prompt next;               // of row `begun`, if it has been read
    int64_t *asked, *failures; // [the job's rewards]
} Trial;

static void keep_answer(void *context, Ticket ticket, const Buffer *answer) {
    Trial *trial = context;
    PUSH(&trial->answers, (Answer){ticket, call_batch_read_replies(answer->data, answer->size)});
}

static bool start_pool(Trial *trial, Error *error) {
    EnvSpec spec = environments_spec(&trial->job);
    trial->pool = env_pool_create(&spec);
    cpu_set_t allowed = cores_allowed();
    World alone = {.size = 1, .local_size = 1};
    PoolSize size = environments_size(&trial->job.env, &alone, cores_share(&allowed, 1, 0, cores_quota()));
    return env_pool_start(trial->pool, size, (PoolListener){keep_answer, .context = trial},
                          &trial->job.env.catalog, error);
}

static bool check_rows(const Trial *trial, Error *error) {
    const PromptSet *set = trial->rows.sets.items;
    bool ok = true;
    for (int64_t i = 0; ok && i < trial->rows.count; i++) {
        json_t *row = dataset_row(set->dataset, i, error);
        ok = row && ((rehearsal_check_row(row, error) && row_rewards_check(set, row, error)) ||
                     prompts_blame(&trial->rows, i, error));
        json_decref(row);
    }
    return ok;
}

static void begin_group(Trial *trial) {
    Rehearsal *group = &trial->window[trial->begun % WINDOW];
    group->first_row = trial->begun;
    while (trial->begun < trial->rows.count && group->samples.count < (size_t)trial->job.rollout.group) {
        if (!trial->next.row)
            trial->next = prompts_at(&trial->rows, trial->begun);
        if (group->samples.count > 0 && !rehearsal_fits(group, trial->next.row))
            break;
        rehearsal_add(group, trial->rows.sets.items, trial->next);
        trial->next = (Prompt){0};
        trial->begun++;
    }
    rehearsal_begin(group, &trial->job, trial->pool);
}

// What a sample of the group gets if it has failed.
static double total_of_failure(const JobEnv *env, const Rehearsal *group) {
    double lowest = 0;
    for (size_t i = 0; env->on_failure == JOB_FAILURE_LOWEST && i < group->scores.count; i++)
        lowest = fmin(lowest, scores_total(&group->scores.items[i], env->rewards.items));
    return lowest;
}

static void print_row(Trial *trial, const Rehearsal *group, size_t index) {
    const Scores *scores = &group->scores.items[index];
    json_t *results = group->samples.items[index].results;
    const JobEnv *env = &trial->job.env;
    bool counts = scores_is_scored(scores, env->on_failure == JOB_FAILURE_IGNORE);
    double total = scores_count(scores, RESULT_FAILED) > 0 ? total_of_failure(env, group)
                                                           : scores_total(scores, env->rewards.items);
    json_t *line = json_pack("{s:o}", "reward", counts ? json_real(total) : json_null());
    scores_describe(scores, env->rewards.items, line);
    if (json_array_size(results) > 0)
        json_object_set(line, "tool_results", results);
    char *text = json_dumps(line, JSON_REAL_PRECISION(15));
    if (!text || !terminal_print(stdout, text) || putchar('\n') == EOF)
        fatal("cannot write the output");
    free(text);
    json_decref(line);
    for (int32_t i = 0; i < scores->count; i++) {
        trial->asked[i] += scores->results[i].kind != RESULT_EXCLUDED;
        trial->failures[i] += scores->results[i].kind == RESULT_FAILED;
    }
    trial->printed++;
}

static void print_finished(Trial *trial) {
    while (trial->printed < trial->begun && trial->window[trial->printed % WINDOW].owed == 0) {
        Rehearsal *group = &trial->window[trial->printed % WINDOW];
        for (size_t i = 0; i < group->samples.count; i++)
            print_row(trial, group, i);
        rehearsal_free(group);
    }
}

static void await_answers(Trial *trial) {
    if (env_pool_owed(trial->pool) > 0) // no reward may apply to the rows
        env_pool_work(trial->pool, -1, INFINITY);
    for (size_t i = 0; i < trial->answers.count; i++) {
        Answer answer = trial->answers.items[i];
        rehearsal_take(&trial->window[answer.ticket.tag % WINDOW], &trial->job, trial->pool,
                       answer.ticket.item, answer.replies);
        json_decref(answer.replies);
    }
    trial->answers.count = 0;
}

// It fails where the job would.
static int report_failures(const Trial *trial) {
    const JobEnv *env = &trial->job.env;
    double allowed = env->on_failure == JOB_FAILURE_STOP ? 0 : env->max_failure_rate;
    int status = EXIT_DONE;
    for (int32_t i = 0; i < env->rewards.count; i++) {
        bool is_fatal = (double)trial->failures[i] > allowed * (double)trial->asked[i];
        if (trial->failures[i] > 0)
            log_warning("the reward %s failed for %" PRId64 " of %" PRId64 " rows%s",
                        env->rewards.items[i].name, trial->failures[i], trial->asked[i],
                        is_fatal ? ", which would stop the job" : "");
        status = is_fatal ? EXIT_FAILED : status;
    }
    return status;
}

static int score_rows(Trial *trial) {
    trial->window = NEW(Rehearsal, WINDOW);
    trial->asked = NEW(int64_t, trial->job.env.rewards.count);
    trial->failures = NEW(int64_t, trial->job.env.rewards.count);
    while (trial->printed < trial->rows.count) {
        while (trial->begun < trial->rows.count && trial->begun - trial->printed < WINDOW)
            begin_group(trial);
        await_answers(trial);
        print_finished(trial);
    }
    if (fflush(stdout) != 0)
        fatal("cannot write the output");
    return report_failures(trial);
}

static bool prepare(Trial *trial, const char *job_path, const char *file, Error *error) {
    if (trial->job.env.rewards.count == 0)
        return error_set(error, "%s: the job has no env.rewards", job_path);
    return start_pool(trial, error) && prompts_open_file(&trial->rows, &trial->job, NULL, file, error) &&
           check_rows(trial, error);
}

int command_reward(int argc, char **argv) {
    Trial trial = {0};
    Error error;
    if (!job_load(&trial.job, argv[2], argv + 4, argc - 4, &error))
        return log_bad_input(&error);
    job_remember_secrets(&trial.job);
    int status = prepare(&trial, argv[2], argv[3], &error) ? score_rows(&trial) : log_bad_input(&error);
    if (trial.pool)
        env_pool_free(trial.pool);
    prompts_close(&trial.rows);
    catalog_free(&trial.job.env.catalog);
    job_free(&trial.job);
    free(trial.answers.items);
    free(trial.asked);
    free(trial.failures);
    free(trial.window);
    return status;
}
