#include "orchestrator/monitor/tensorboard.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/monitor/event_file.h"
#include "orchestrator/monitor/plain_text.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// TensorBoard keeps only a few steps of each text, so a long run need not write them all.
enum { STEPS_WITH_SAMPLES = 100, SAMPLES_A_STEP = 8 };

// TensorBoard's reader in Python never gets past a file that vanishes under it. So a launch empties the
// file before its own, and the next removes that. Whatever else is in the folder stays.
static void retire_earlier_files(const char *folder) {
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (strstr(entry->d_name, "events.out.tfevents.") != entry->d_name || strcmp(suffix, ".baton") != 0)
            continue;
        char *path = path_join(folder, entry->d_name);
        struct stat file;
        if (lstat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 || truncate(path, 0) != 0)
            unlink(path);
        free(path);
    }
    if (listing)
        closedir(listing);
}

static bool check_written(const Tensorboard *board, bool ok, Error *error) {
    return ok || error_set(error, "%s: cannot write: %s", board->path, strerror(errno));
}

static bool write_and_free(Tensorboard *board, Buffer *records, Error *error) {
    bool ok = check_written(board, fwrite(records->data, records->size, 1, board->file) == 1, error);
    buffer_free(records);
    return ok;
}

static bool create_file(Tensorboard *board, Error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char *folder = path_join(board->run->folder, "tensorboard");
    // TensorBoard reads files in the order of their names.
    board->path = string_format("%s/events.out.tfevents.%010lld.%09ld.baton", folder, (long long)now.tv_sec,
                                now.tv_nsec);
    retire_earlier_files(folder);
    bool ok = folder_create(folder, error) &&
              check_written(board, (board->file = fopen(board->path, "we")) != NULL, error);
    free(folder);
    return ok;
}

bool tensorboard_open(Tensorboard *board, const RunView *run, Error *error) {
    *board =
        (Tensorboard){run, .curves = curve_reader_open(run, 0), .samples = run_view_log(run, LOG_SAMPLES),
                      .eval_samples = run_view_log(run, LOG_EVAL_SAMPLES)};
    if (!create_file(board, error))
        return false;
    // Step 0 has no time of its own.
    json_t *launches = run_view_rows(run, LOG_LAUNCHES), *launch;
    size_t index;
    json_array_foreach(launches, index, launch) {
        if (row_step(launch) == 0)
            board->wall_time = json_number_value(json_object_get(launch, "unix_time"));
    }
    json_decref(launches);
    Buffer header = {0};
    event_file_add_header(&header, board->wall_time);
    return write_and_free(board, &header, error);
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

// A step's samples are logged before its metrics.
static void add_samples(Buffer *summary, const char *tag, LogReader *samples, int64_t step) {
    Buffer markdown = {0};
    log_reader_seek_step(samples, step);
    json_t *sample;
    for (int i = 0; i < SAMPLES_A_STEP && (sample = log_reader_next_row(samples)); i++) {
        if (row_step(sample) == step)
            describe_sample(&markdown, sample);
        json_decref(sample);
    }
    if (markdown.size > 0)
        summary_add_markdown(summary, tag, &markdown);
    buffer_free(&markdown);
}

static bool write_step(Tensorboard *board, json_t *metrics, Error *error) {
    Buffer summary = {0}, record = {0};
    const char *name;
    json_t *value;
    json_object_foreach(metrics, name, value) {
        if (!json_is_number(value) || strcmp(name, "step") == 0)
            continue;
        if (strcmp(name, "unix_time") == 0)
            board->wall_time = json_number_value(value);
        else
            summary_add_scalar(&summary, name, (float)json_number_value(value));
    }
    int64_t step = row_step(metrics), steps = board->run->steps;
    if (step == 1 || step == steps || step % LARGER(steps / STEPS_WITH_SAMPLES, 1) == 0)
        add_samples(&summary, "samples", &board->samples, step);
    if (json_object_get(metrics, "eval/time"))
        add_samples(&summary, "eval/samples", &board->eval_samples, step);
    event_file_add_summary(&record, board->wall_time, step, &summary);
    buffer_free(&summary);
    return write_and_free(board, &record, error);
}

bool tensorboard_catch_up(Tensorboard *board, Error *error) {
    bool ok = true;
    for (json_t *metrics; ok && (metrics = curve_reader_next(&board->curves)); json_decref(metrics))
        ok = write_step(board, metrics, error);
    return ok && check_written(board, fflush(board->file) == 0, error);
}

void tensorboard_close(Tensorboard *board) {
    if (board->file)
        fclose(board->file);
    free(board->path);
    curve_reader_close(&board->curves);
    log_reader_close(&board->samples);
    log_reader_close(&board->eval_samples);
    *board = (Tensorboard){0};
}
