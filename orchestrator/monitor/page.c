#include "orchestrator/monitor/page.h"

#include "base/integers.h"
#include "orchestrator/monitor/spans.h"

#include <string.h>
#include <unistd.h>

// From cmake/EmbedPage.cmake: what comes before the data, and after it.
extern const char page_head[], page_tail[];

static json_t *read_run(const RunView *run) {
    return json_pack("{s:s, s:i, s:o, s:o}", "name", run->name, "steps", run->steps, "launches",
                     run_view_rows(run, LOG_LAUNCHES), "decisions", run_view_rows(run, LOG_DECISIONS));
}

// Two values that change when the launches and the decisions do. Each launch has a server of its own.
static json_t *read_stamp(const RunView *run) {
    LogReader launches = run_view_log(run, LOG_LAUNCHES), decisions = run_view_log(run, LOG_DECISIONS);
    json_t *stamp = json_pack("{s:o, s:I}", "launch",
                              json_sprintf("%d %lld", (int)getpid(), (long long)log_reader_size(&launches)),
                              "decisions", (json_int_t)log_reader_size(&decisions));
    log_reader_close(&decisions);
    log_reader_close(&launches);
    return stamp;
}

// A column ends with its last value, and has null for each row before that which lacks one.
static void add_to_columns(json_t *columns, size_t index, json_t *row) {
    const char *name;
    json_t *value;
    json_object_foreach(row, name, value) {
        if (!json_is_number(value))
            continue;
        json_t *column = json_object_get(columns, name);
        if (!column)
            json_object_set_new(columns, name, column = json_array());
        while (json_array_size(column) < index)
            json_array_append_new(column, json_null());
        json_array_append(column, value);
    }
}

// A list for each metric, from the row at byte `offset` of the log on.
static json_t *read_curves(const RunView *run, int64_t offset) {
    CurveReader reader = curve_reader_open(run, offset);
    json_t *columns = json_object();
    size_t rows = 0;
    for (json_t *row; (row = curve_reader_next(&reader)); json_decref(row))
        add_to_columns(columns, rows++, row);
    json_t *curves = json_pack("{s:o, s:I}", "columns", columns, "offset", (json_int_t)reader.metrics.offset);
    curve_reader_close(&reader);
    return curves;
}

// Token ids are most of a sample's bytes, and only their number is shown.
static json_t *shorten_sample(json_t *sample) {
    static const char *const unshown[] = {"prompt_ids", "completion_ids", "logprobs", "mask"};
    size_t tokens = json_array_size(json_object_get(sample, "completion_ids"));
    json_object_set_new(sample, "tokens", json_integer((json_int_t)tokens));
    for (size_t i = 0; i < LENGTH(unshown); i++)
        json_object_del(sample, unshown[i]);
    return sample;
}

static void add_samples(json_t *samples, LogReader *log, int64_t start, int64_t end) {
    if (start > log->offset)
        log_reader_seek(log, start);
    for (json_t *sample; log->offset < end && (sample = log_reader_next_row(log));)
        json_array_append_new(samples, shorten_sample(sample));
}

// Where there are too many, runs of them are taken evenly.
static json_t *read_samples(const RunView *run, LogFile file, PageQuery query) {
    enum { RUNS = 64 };
    LogReader log = run_view_log(run, file);
    log_reader_seek_step(&log, query.to + 1);
    int64_t end = log.offset;
    log_reader_seek_step(&log, query.from);
    int64_t start = log.offset, length = query.most_bytes / RUNS;
    bool is_whole = end - start <= query.most_bytes;
    json_t *samples = json_array();
    if (is_whole)
        add_samples(samples, &log, start, end);
    for (int i = 0; !is_whole && i < RUNS; i++) {
        int64_t at = start + part_start(end - start - length, RUNS - 1, i);
        add_samples(samples, &log, at, at + length);
    }
    log_reader_close(&log);
    return json_pack("{s:o, s:b}", "samples", samples, "is_whole", is_whole);
}

static json_int_t index_of(json_t *indexes, const char *name) {
    if (!json_object_get(indexes, name))
        json_object_set_new(indexes, name, json_integer((json_int_t)json_object_size(indexes)));
    return json_integer_value(json_object_get(indexes, name));
}

// Five numbers a span: its beginning less the one before, its length, its lane, its name's index, its amount.
static json_t *describe_track(const SpanList *list, Track track, json_t *names) {
    json_t *numbers = json_array();
    int64_t before = 0;
    for (size_t i = 0; i < list->spans.count; i++) {
        const RankSpan *span = &list->spans.items[i];
        if (span->track != track)
            continue;
        const json_int_t fields[] = {span->began - before, span->length, span->lane,
                                     index_of(names, span->name), span->amount};
        for (size_t field = 0; field < LENGTH(fields); field++)
            json_array_append_new(numbers, json_integer(fields[field]));
        before = span->began;
    }
    return numbers;
}

// The newest spans of each rank.
static json_t *read_timeline(const RunView *run, int64_t most_bytes) {
    json_t *tracks = json_array(), *names = json_object();
    int32_t ranks = spans_rank_count(run);
    for (int32_t rank = 0; rank < ranks; rank++) {
        SpanList list = spans_read(run, rank, most_bytes / ranks / TRACE_STREAMS);
        for (Track track = 0; track < TRACK_COUNT; track++) {
            json_t *spans = describe_track(&list, track, names);
            if (json_array_size(spans) > 0)
                json_array_append_new(tracks, json_pack("{s:i, s:s, s:O}", "rank", rank, "track",
                                                        track_names[track], "spans", spans));
            json_decref(spans);
        }
        spans_free(&list);
    }
    return json_pack("{s:o, s:o}", "tracks", tracks, "names", names);
}

// In JSON a "<" can only be within a string, where it has another spelling. Without it no element can end.
static int append_without_tags(const char *text, size_t size, void *out) {
    for (const char *tag; (tag = memchr(text, '<', size)); text = tag + 1) {
        buffer_append(out, text, (size_t)(tag - text));
        buffer_append_text(out, "\\u003c");
        size -= (size_t)(tag + 1 - text);
    }
    buffer_append(out, text, size);
    return 0;
}

static json_t *read_part(const RunView *run, const char *name, PageQuery query) {
    if (strcmp(name, "run") == 0)
        return read_run(run);
    if (strcmp(name, "stamp") == 0)
        return read_stamp(run);
    if (strcmp(name, "curves") == 0)
        return read_curves(run, query.from);
    if (strcmp(name, "samples") == 0)
        return read_samples(run, LOG_SAMPLES, query);
    if (strcmp(name, "eval_samples") == 0)
        return read_samples(run, LOG_EVAL_SAMPLES, query);
    return strcmp(name, "timeline") == 0 ? read_timeline(run, query.most_bytes) : NULL;
}

bool page_write_part(const RunView *run, const char *name, PageQuery query, Buffer *out) {
    json_t *data = read_part(run, name, query);
    if (!data)
        return false;
    REQUIRE(json_dump_callback(data, append_without_tags, out, JSON_COMPACT | JSON_REAL_PRECISION(6)) == 0);
    json_decref(data);
    return true;
}

void page_write_live(Buffer *out) {
    buffer_format(out, "%snull%s", page_head, page_tail);
}

void page_write_report(const RunView *run, Buffer *out) {
    static const struct {
        const char *name;
        int64_t most_mib;
    } parts[] = {{"run"}, {"curves"}, {"samples", 12}, {"eval_samples", 4}, {"timeline", 8}};
    buffer_append_text(out, page_head);
    for (size_t i = 0; i < LENGTH(parts); i++) {
        buffer_format(out, "%c\"%s\":", i ? ',' : '{', parts[i].name);
        page_write_part(run, parts[i].name, (PageQuery){0, INT32_MAX, parts[i].most_mib << 20}, out);
    }
    buffer_format(out, "}%s", page_tail);
}
