#include "orchestrator/monitor/prometheus.h"

#include <string.h>

// One series. What users have named, such as a reward, goes into labels, and never into its name.
typedef struct {
    Buffer name, labels;
} Series;

static void add_label(Series *series, const char *label, const char *value, size_t size) {
    buffer_format(&series->labels, "%s%s=\"", series->labels.size ? "," : "", label);
    for (const char *at = value; at < value + size; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buffer_format(&series->labels, "\\%c", *at == '\n' ? 'n' : *at);
        else
            buffer_append(&series->labels, (unsigned char)*at < ' ' ? "?" : at, 1);
    }
    buffer_append_text(&series->labels, "\"");
}

static bool take(const char **key, const char *prefix) {
    bool has = strncmp(*key, prefix, strlen(prefix)) == 0;
    *key += has ? strlen(prefix) : 0;
    return has;
}

// A source's name may hold slashes itself.
static const char *end_of_source(const char *key) {
    const char *last = strrchr(key, '/');
    if (!last || strcmp(last, "/mean") != 0)
        return last;
    return memrchr(key, '/', (size_t)(last - key));
}

static bool add_name(Series *series, const char *key) {
    if (take(&key, "eval/"))
        buffer_append_text(&series->name, "eval_");
    if (take(&key, "sources/")) {
        const char *end = end_of_source(key);
        if (!end)
            return false;
        buffer_append_text(&series->name, "source_");
        add_label(series, "source", key, (size_t)(end - key));
        key = end + 1;
    }
    static const struct {
        const char *prefix, *name, *label;
    } families[] = {{"rewards/", "rewards", "name"},
                    {"env/failures/", "env_reward_failures", "name"},
                    {"pass@", "pass", "k"}};
    for (size_t i = 0; i < LENGTH(families); i++) {
        if (take(&key, families[i].prefix)) {
            buffer_append_text(&series->name, families[i].name);
            add_label(series, families[i].label, key, strlen(key));
            return true;
        }
    }
    for (const char *at = key; *at; at++)
        buffer_append(&series->name, *at == '/' ? "_" : at, 1);
    return key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_/")] == '\0';
}

static void series_reset(Series *series, const RunView *run, const char *name) {
    buffer_truncate(&series->name, 0);
    buffer_truncate(&series->labels, 0);
    buffer_append_text(&series->name, name);
    add_label(series, "run", run->name, strlen(run->name));
}

// `families` maps a name to its labels, and those to a value, since a name's series must stand together.
static void add_metric(json_t *families, const RunView *run, const char *key, json_t *value) {
    Series series = {0};
    series_reset(&series, run, "baton_");
    if (!add_name(&series, key) ||
        json_object_get(json_object_get(families, series.name.data), series.labels.data)) {
        series_reset(&series, run, "baton_other");
        add_label(&series, "name", key, strlen(key));
    }
    if (!json_object_get(families, series.name.data))
        json_object_set_new(families, series.name.data, json_object());
    json_object_set(json_object_get(families, series.name.data), series.labels.data, value);
    buffer_free(&series.name);
    buffer_free(&series.labels);
}

static void merge_last_row(json_t *newest, const RunView *run, LogFile log) {
    LogReader reader = run_view_log(run, log);
    json_t *row = log_reader_last_row(&reader);
    log_reader_close(&reader);
    if (row)
        json_object_update_new(newest, row);
}

static void describe_family(const char *name, json_t *family, Buffer *out) {
    buffer_format(out, "# TYPE %s gauge\n", name);
    const char *labels;
    json_t *value;
    json_object_foreach(family, labels, value) {
        if (json_is_null(value))
            buffer_format(out, "%s{%s} NaN\n", name, labels);
        else
            buffer_format(out, "%s{%s} %.15g\n", name, labels, json_number_value(value));
    }
}

void prometheus_describe(const RunView *run, Buffer *out) {
    json_t *newest = json_pack("{s:i, s:i}", "step", 0, "steps", run->steps), *families = json_object(),
           *value;
    merge_last_row(newest, run, LOG_EVALUATIONS); // which so lasts until the next
    merge_last_row(newest, run, LOG_METRICS);
    const char *key;
    json_object_foreach(newest, key, value) {
        if (json_is_number(value) || json_is_null(value))
            add_metric(families, run, key, value);
    }
    json_object_foreach(families, key, value) {
        describe_family(key, value, out);
    }
    json_decref(families);
    json_decref(newest);
}
