#include "orchestrator/monitor/tensorboard.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/monitor/event_file.h"
#include "orchestrator/monitor/plain_text.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// TensorBoard keeps only a few steps of each text, so a long run need not write them all.
enum { STEPS_WITH_SAMPLES = 100, SAMPLES_A_STEP = 8 };

// TensorBoard's reader in Python never gets past a file that vanishes under it. So a launch empties the
// file before its own, and the next removes that. Whatever else is in the folder stays.
static void retire_earlier_files(const char *folder) {
    Words names;
    folder_list(&names, folder, "events.out.tfevents?(.*).baton", &(Error){0});
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(folder, names.items[i]);
        struct stat file;
        if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 || truncate(path, 0) != 0)
            unlink(path);
        free(path);
    }
    words_free(&names);
}

// Step 0 has no time of its own.
static double time_of_start(const RunView *run) {
    json_t *launches = run_view_rows(run, LOG_LAUNCHES), *launch;
    double wall_time = 0;
    size_t index;
    json_array_foreach(launches, index, launch) {
        if (row_step(launch) == 0)
            wall_time = json_number_value(json_object_get(launch, "unix_time"));
    }
    json_decref(launches);
    return wall_time;
}

static void describe_text(Buffer *markdown, const json_t *sample, const char *key) {
    const json_t *text = json_object_get(sample, key);
    buffer_format(markdown, "*%s*\n\n", key);
    plain_text_for_markdown(markdown, json_string_value(text), json_string_length(text));
}

static void describe_sample(Buffer *markdown, const json_t *sample) {
    const json_t *reward = json_object_get(sample, "reward");
    if (json_is_number(reward))
        buffer_format(markdown, "### Reward %g\n\n", json_number_value(reward));
    else
        buffer_append_text(markdown, "### No reward\n\n");
    describe_text(markdown, sample, "prompt");
    describe_text(markdown, sample, "completion");
}

// A step's samples are logged before its metrics. This closes their log.
static void add_samples(Buffer *summary, const char *tag, LogReader samples, int64_t step) {
    Buffer markdown = {0};
    log_reader_seek_step(&samples, step);
    json_t *sample;
    for (int i = 0; i < SAMPLES_A_STEP && (sample = log_reader_next_row(&samples)); i++) {
        if (row_step(sample) == step)
            describe_sample(&markdown, sample);
        json_decref(sample);
    }
    if (markdown.size > 0)
        summary_add_markdown(summary, tag, &markdown);
    buffer_free(&markdown);
    log_reader_close(&samples);
}

static void describe_step(Buffer *summary, const RunView *run, json_t *metrics) {
    const char *name;
    json_t *value;
    json_object_foreach(metrics, name, value) {
        if (json_is_number(value) && strcmp(name, "step") != 0 && strcmp(name, "unix_time") != 0)
            summary_add_scalar(summary, name, (float)json_number_value(value));
    }
    int64_t step = row_step(metrics);
    if (step == 1 || step == run->steps || step % LARGER(run->steps / STEPS_WITH_SAMPLES, 1) == 0)
        add_samples(summary, "samples", run_view_log(run, LOG_SAMPLES), step);
    if (json_object_get(metrics, "eval/time"))
        add_samples(summary, "eval/samples", run_view_log(run, LOG_EVAL_SAMPLES), step);
}

// Stops at the first write that fails.
static void write_events(FILE *file, const RunView *run, int ending) {
    double wall_time = time_of_start(run);
    event_file_write_header(file, wall_time);
    CurveReader curves = curve_reader_open(run, 0);
    for (json_t *row; fflush(file) == 0 && !ferror(file) && (row = curve_reader_await(&curves, ending));
         json_decref(row)) {
        json_unpack(row, "{s:F}", "unix_time", &wall_time);
        Buffer summary = {0};
        describe_step(&summary, run, row);
        event_file_write_summary(file, wall_time, row_step(row), &summary);
        buffer_free(&summary);
    }
    curve_reader_close(&curves);
}

bool tensorboard_follow(const RunView *run, int ending, Error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *folder = path_join(run->folder, "tensorboard");
    // TensorBoard reads files in the order of their names.
    char *path = string_format("%s/events.out.tfevents.%010lld.%09ld.baton", folder, (long long)now.tv_sec,
                               now.tv_nsec);
    retire_earlier_files(folder);
    bool ok = folder_create(folder, error);
    FILE *file = ok ? fopen(path, "we") : NULL;
    if (file)
        write_events(file, run, ending);
    if (ok && (!file || ferror(file)))
        ok = file_error(error, path, "write");
    if (file)
        fclose(file);
    free(path);
    free(folder);
    return ok;
}
