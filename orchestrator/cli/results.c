// `baton metrics`, `report` and `trace`. They only read a run's folder, whether or not its job is running.
#include "orchestrator/cli/commands.h"

#include "base/files.h"
#include "base/log.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/monitor/page.h"
#include "orchestrator/monitor/perfetto.h"
#include "orchestrator/monitor/table.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool open_run(int argc, char **argv, Option *options, RunView *run, Error *error) {
    Operands folder = {1, 1, "a run's folder is needed"};
    return options_parse(argc, argv, options, &folder, error) && run_view_open(run, folder.items[0], error);
}

static bool print_log(const RunView *run, const char *format, const Option *log, Error *error) {
    const char *name = log->value;
    LogReader reader = run_view_log(run, (LogFile)log->choice);
    if (!reader.file)
        return error_set(error, "%s/%s.jsonl: cannot open: %s", run->folder, name, strerror(errno));
    (strcmp(format, "csv") == 0 ? table_write_csv : table_write_jsonl)(&reader, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        fatal("cannot write the table: %s", strerror(errno));
    if (reader.damaged > 0)
        log_warning("%s/%s.jsonl: damaged lines were left out: %lld", run->folder, name,
                    (long long)reader.damaged);
    log_reader_close(&reader);
    return true;
}

int command_metrics(int argc, char **argv) {
    static const char *const formats[] = {"csv", "jsonl", NULL};
    static const char *const logs[] = {"metrics", "samples", "eval", "eval_samples", NULL}; // of LogFile
    Option options[] = {{"--format", "csv", formats}, {"--log", "metrics", logs}, {0}};
    RunView run = {0};
    Error error;
    bool ok =
        open_run(argc, argv, options, &run, &error) && print_log(&run, options[0].value, &options[1], &error);
    run_view_free(&run);
    return ok ? EXIT_DONE : log_bad_input(&error);
}

// A slip of the hand must not put a page in the place of a log or a model.
static bool check_target(const char *path, const char *suffix, Error *error) {
    const char *found = strrchr(path, '.');
    char *folder = path_parent(path);
    bool ok = true;
    if (!found || strcasecmp(found, suffix) != 0)
        ok = error_set(error, "--to takes a name that ends in %s, not \"%s\"", suffix, path);
    else if (!folder_exists(folder))
        ok = error_set(error, "%s: no such folder", folder);
    free(folder);
    return ok;
}

static int write_file(int argc, char **argv, const char *suffix,
                      bool (*compose)(const RunView *run, FILE *out, Error *error)) {
    Option options[] = {{"--to", .is_needed = true}, {0}};
    RunView run = {0};
    Error error;
    bool ok = open_run(argc, argv, options, &run, &error) && check_target(options[0].value, suffix, &error);
    const char *to = ok ? options[0].value : "";
    char *partial = string_format("%s.%d.partial", to, (int)getpid());
    FILE *out = ok ? fopen(partial, "wxe") : NULL;
    if (ok && !out)
        fatal("%s: cannot write: %s", to, strerror(errno));
    if (out) {
        ok = compose(&run, out, &error);
        bool is_written = !ferror(out);
        is_written = fclose(out) == 0 && is_written && (!ok || rename(partial, to) == 0);
        int cause = errno;
        unlink(partial);
        if (!is_written)
            fatal("%s: cannot write: %s", to, strerror(cause));
    }
    free(partial);
    run_view_free(&run);
    return ok ? EXIT_DONE : log_bad_input(&error);
}

static bool compose_report(const RunView *run, FILE *out, Error *error) {
    (void)error;
    Buffer page = {0};
    page_write_report(run, &page);
    fwrite(page.data, 1, page.size, out);
    buffer_free(&page);
    return true;
}

static bool compose_trace(const RunView *run, FILE *out, Error *error) {
    return perfetto_write(run, out) > 0 ||
           error_set(error, "%s: the run has no trace (see the setting `log.trace_mb`)", run->folder);
}

int command_report(int argc, char **argv) {
    return write_file(argc, argv, ".html", compose_report);
}

int command_trace(int argc, char **argv) {
    return write_file(argc, argv, ".json", compose_trace);
}
