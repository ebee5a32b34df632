// `baton metrics`, `report` and `trace`. They only read a run's folder, whether or not its job is running.
#include "orchestrator/cli/commands.h"

#include "base/files.h"
#include "base/log.h"
#include "orchestrator/monitor/page.h"
#include "orchestrator/monitor/perfetto.h"
#include "orchestrator/monitor/table.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

enum { MOST_OPTIONS = 2 };

typedef struct {
    const char *name, *value; // which begins as the default; an empty one is needed
} Option;

static bool parse_arguments(int argc, char **argv, Option *options, int count, RunView *run, Error *error) {
    enum { OPERAND = 1, FIRST_OPTION = 256 };
    struct option known[MOST_OPTIONS + 1] = {0};
    for (int i = 0; i < count; i++)
        known[i] = (struct option){options[i].name, required_argument, NULL, FIRST_OPTION + i};
    const char *folder = NULL;
    optind = 2;
    for (int at = optind, found; (found = getopt_long(argc, argv, "-:", known, NULL)) != -1; at = optind) {
        if (found >= FIRST_OPTION)
            options[found - FIRST_OPTION].value = optarg;
        else if (found == OPERAND && !folder)
            folder = optarg;
        else if (found == ':')
            return error_set(error, "%s needs a value: see `baton %s --help`", argv[at], argv[1]);
        else
            return error_set(error, "unexpected argument \"%s\": see `baton %s --help`", argv[at], argv[1]);
    }
    for (int i = 0; i < count; i++)
        if (!options[i].value || !options[i].value[0])
            return error_set(error, "--%s is needed: see `baton %s --help`", options[i].name, argv[1]);
    return folder ? run_view_open(run, folder, error)
                  : error_set(error, "a run's folder is needed: see `baton %s --help`", argv[1]);
}

static bool print_log(const RunView *run, const char *format, const char *name, Error *error) {
    static const char *const names[] = {[LOG_METRICS] = "metrics",
                                        [LOG_SAMPLES] = "samples",
                                        [LOG_EVALUATIONS] = "eval",
                                        [LOG_EVAL_SAMPLES] = "eval_samples"};
    LogFile log = 0;
    while (log < LENGTH(names) && strcmp(name, names[log]) != 0)
        log++;
    if (log == LENGTH(names))
        return error_set(error, "--log takes metrics, samples, eval or eval_samples, not \"%s\"", name);
    if (strcmp(format, "csv") != 0 && strcmp(format, "jsonl") != 0)
        return error_set(error, "--format takes csv or jsonl, not \"%s\"", format);
    LogReader reader = run_view_log(run, log);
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
    Option options[] = {{"format", "csv"}, {"log", "metrics"}};
    RunView run = {0};
    Error error;
    bool ok = parse_arguments(argc, argv, options, LENGTH(options), &run, &error) &&
              print_log(&run, options[0].value, options[1].value, &error);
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
    Option to = {"to", ""};
    RunView run = {0};
    Error error;
    bool ok = parse_arguments(argc, argv, &to, 1, &run, &error) && check_target(to.value, suffix, &error);
    char *partial = string_format("%s.%d.partial", to.value, (int)getpid());
    FILE *out = ok ? fopen(partial, "wxe") : NULL;
    if (ok && !out)
        fatal("%s: cannot write: %s", to.value, strerror(errno));
    if (out) {
        ok = compose(&run, out, &error);
        bool is_written = !ferror(out);
        is_written = fclose(out) == 0 && is_written && (!ok || rename(partial, to.value) == 0);
        int cause = errno;
        unlink(partial);
        if (!is_written)
            fatal("%s: cannot write: %s", to.value, strerror(cause));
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
