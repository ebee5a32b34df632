#include "orchestrator/monitor/spans.h"

#include "base/integers.h"

#include <string.h>

enum { MOST_RANKS = 1 << 16, MOST_LANES = 1 << 12 };

int32_t spans_rank_count(const RunView *run) {
    json_t *launches = run_view_rows(run, LOG_LAUNCHES), *launch;
    json_int_t most = 0;
    size_t index;
    json_array_foreach(launches, index, launch) {
        json_int_t ranks = json_integer_value(json_object_get(launch, "ranks"));
        most = LARGER(most, ranks);
    }
    json_decref(launches);
    return (int32_t)SMALLER(most, MOST_RANKS);
}

static const char *keep_name(SpanList *list, const char *name) {
    if (!json_object_get(list->names, name))
        json_object_set_new(list->names, name, json_null());
    return json_object_iter_key(json_object_iter_at(list->names, name));
}

static void add_span(SpanList *list, json_t *line) {
    const json_int_t latest = 1LL << 53; // which a browser's numbers hold exactly
    json_int_t began, length, amount;
    const char *track_name, *name;
    if (json_unpack(line, "[I, I, s, s, I]", &began, &length, &track_name, &name, &amount) != 0 ||
        began < 0 || began > latest || length < 0 || length > latest)
        return;
    for (Track track = 0; track < TRACK_COUNT; track++)
        if (strcmp(track_name, track_names[track]) == 0)
            PUSH(&list->spans, (RankSpan){began, length, amount, track, .name = keep_name(list, name)});
}

static void read_stream(SpanList *list, const char *folder, int32_t rank, TraceStream stream, int64_t bytes) {
    for (int age = TRACE_NEWER; age >= TRACE_OLDER && bytes > 0; age--) {
        char *path = trace_path(folder, rank, stream, age);
        LogReader reader = log_reader_open(path);
        int64_t size = log_reader_size(&reader);
        log_reader_seek(&reader, LARGER(size - bytes, 0));
        for (json_t *line; (line = log_reader_next(&reader)); json_decref(line))
            add_span(list, line);
        bytes -= size;
        log_reader_close(&reader);
        free(path);
    }
}

static int compare_beginnings(const void *first, const void *second) {
    const RankSpan *a = first, *b = second;
    return a->began != b->began ? (a->began > b->began) - (a->began < b->began)
                                : (a->length > b->length) - (a->length < b->length);
}

// Each takes the first lane that is free.
static void assign_lanes(SpanList *list, Track track) {
    int64_t *ends = NEW(int64_t, MOST_LANES);
    for (size_t i = 0; i < list->spans.count; i++) {
        RankSpan *span = &list->spans.items[i];
        if (span->track != track)
            continue;
        while (span->lane < MOST_LANES - 1 && ends[span->lane] > span->began)
            span->lane++;
        ends[span->lane] = span->began + span->length;
    }
    free(ends);
}

SpanList spans_read(const RunView *run, int32_t rank, int64_t most_bytes) {
    SpanList list = {.names = json_object()};
    char *folder = run_folder_trace(run->folder);
    for (TraceStream stream = 0; stream < TRACE_STREAMS; stream++)
        read_stream(&list, folder, rank, stream, most_bytes);
    free(folder);
    if (list.spans.count == 0)
        return list;
    qsort(list.spans.items, list.spans.count, sizeof *list.spans.items, compare_beginnings);
    assign_lanes(&list, TRACK_TRANSFER);
    assign_lanes(&list, TRACK_ENVIRONMENT);
    return list;
}

void spans_free(SpanList *list) {
    free(list->spans.items);
    json_decref(list->names);
}
