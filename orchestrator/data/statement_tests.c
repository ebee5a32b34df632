#include "orchestrator/data/statement_tests.h"

#include "base/integers.h"
#include "base/python.h"
#include "envs/builtin/code_tests.h"
#include "orchestrator/data/row_rewards.h"

#include <sys/socket.h>

enum { MOST_ROWS = 4096, SECONDS = 600 };

// A text and a NUL for each row. That of a row without statements is empty. False if all are.
static bool gather(const PromptSet *set, int32_t reward, Buffer *texts) {
    int64_t count = SMALLER(set->count, MOST_ROWS);
    for (int64_t i = 0; i < count; i++) {
        Error ignored; // the check of each row tells of those
        json_t *row = dataset_row(set->dataset, prompt_set_row(set, i), &ignored), *tests = NULL;
        if (row && row_rewards_include(set, row, reward))
            tests = code_read_tests(row, set->job->env.rewards.items[reward].tests_key, &ignored);
        const char *statements = json_string_value(json_object_get(tests, "statements"));
        buffer_append_text(texts, statements ? statements : "");
        buffer_append(texts, "", 1);
        json_decref(tests);
        json_decref(row);
    }
    return texts->size > (size_t)count;
}

static bool ask_python(const PromptSet *set, const Buffer *texts, Error *error) {
    PythonProcess process;
    if (!python_start(&process, set->job->python, "baton.sandbox.checks", NULL, error))
        return false;
    // A blocking send takes it all, unless Python has died, which python_finish tells of.
    send(process.socket, texts->data, texts->size, MSG_NOSIGNAL);
    Buffer answer = {0};
    bool ok = python_finish(&process, SECONDS, &answer, error);
    if (ok && answer.size > 0) {
        char *cause;
        int64_t index = strtoll(answer.data, &cause, 10);
        error_format(error, "cannot run the row's tests:%s", cause);
        ok = dataset_blame(set->dataset, prompt_set_row(set, SMALLER(LARGER(index, 0), set->count - 1)),
                           error);
    }
    buffer_free(&answer);
    return ok;
}

bool statement_tests_check(const PromptSet *set, Error *error) {
    const RewardList *rewards = &set->job->env.rewards;
    bool ok = true;
    for (int32_t i = 0; ok && !set->format.completion_key && i < rewards->count; i++) {
        Buffer texts = {0};
        ok = rewards->items[i].type != REWARD_CODE || !gather(set, i, &texts) ||
             ask_python(set, &texts, error);
        buffer_free(&texts);
    }
    return ok;
}
