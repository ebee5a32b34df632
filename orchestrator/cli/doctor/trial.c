#include "orchestrator/cli/doctor/trial.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/words.h"
#include "envs/sandbox/process.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 120 };

static const char job_text[] =
    "model: {model_type: llama, hidden_size: 64, intermediate_size: 128, num_hidden_layers: 1,\n"
    "        num_attention_heads: 2, num_key_value_heads: 2, vocab_size: 264}\n"
    "task: reverse\n"
    "steps: 1\n"
    "placement: colocated\n"
    "max_restarts: 0\n"
    "timeout: 30\n"
    "rollout: {prompts: 8, group: 2, max_new_tokens: 4, tp: 1}\n"
    "trainer: {tp: 1}\n"
    "eval: {prompts: 0}\n"
    "checkpoint: {every: 0}\n"
    "export: {dtype: none}\n";

static bool blame(const Outcome *outcome, Error *error) {
    enum { SHOWN = 600 };
    if (outcome->late)
        return error_set(error, "it did not end in %d s", PATIENCE_SECONDS);
    const Buffer *messages = &outcome->outputs[CHANNEL_ERRORS];
    const char *text = buffer_text(messages), *end = text + messages->size;
    const char *line_end = messages->size > SHOWN ? strchr(end - SHOWN, '\n') : NULL;
    const char *start = line_end ? line_end + 1 : text;
    while (end > start && end[-1] == '\n')
        end--;
    return error_set(error, "status %d%s%.*s", outcome->status, end > start ? "\n" : "", (int)(end - start),
                     start);
}

static bool run(char *const *words, const char *folder, Buffer *output, Error *error) {
    Command command = {words, environ, folder, .max_output = 1 << 20,
                       .deadline = clock_now() + PATIENCE_SECONDS};
    Outcome outcome = {0};
    bool ok = process_run(&command, &outcome, error) &&
              ((outcome.status == 0 && !outcome.late) || blame(&outcome, error));
    const Buffer *printed = &outcome.outputs[CHANNEL_OUTPUT];
    if (ok && output && printed->size > 0)
        buffer_append(output, printed->data, printed->size - (printed->data[printed->size - 1] == '\n'));
    outcome_free(&outcome);
    return ok;
}

bool trial_ask(char *const *words, Buffer *line) {
    Buffer output = {0};
    bool ok = run(words, NULL, &output, &(Error){0});
    buffer_append(line, buffer_text(&output), strcspn(buffer_text(&output), "\n"));
    buffer_free(&output);
    return ok;
}

static bool run_self(char *const *arguments, const char *folder, Buffer *output, Error *error) {
    Words words = {0};
    PUSH(&words, realpath("/proc/self/exe", NULL));
    for (; *arguments; arguments++)
        PUSH(&words, string_clone(*arguments));
    PUSH(&words, NULL);
    bool ok = run(words.items, folder, output, error);
    words_free(&words);
    return ok;
}

bool trial_self(char *const *arguments, Buffer *output, Error *error) {
    return run_self(arguments, NULL, output, error);
}

static bool run_job_in(const char *folder, const char *device, int32_t ranks, Error *error) {
    char *path = path_join(folder, "trial.yaml");
    char *text =
        string_format("%sdevice: %s\nworkers: %d\nmax_workers: %d\n", job_text, device, ranks, ranks);
    bool ok = file_write_atomic(path, text, strlen(text), error) &&
              run_self((char *[]){"run", "trial.yaml", NULL}, folder, NULL, error);
    free(text);
    free(path);
    return ok;
}

bool trial_job(const char *device, int32_t ranks, Error *error) {
    const char *temporary = getenv("TMPDIR");
    char *folder = path_join(temporary && *temporary ? temporary : "/tmp", "baton-doctor-XXXXXX");
    bool is_made = mkdtemp(folder);
    bool ok = is_made ? run_job_in(folder, device, ranks, error)
                      : error_set(error, "cannot make %s: %s", folder, strerror(errno));
    if (is_made)
        path_remove(folder, &(Error){0});
    free(folder);
    return ok;
}
