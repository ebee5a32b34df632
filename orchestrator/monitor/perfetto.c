#include "orchestrator/monitor/perfetto.h"

#include "orchestrator/monitor/spans.h"

typedef struct {
    FILE *out;
    int64_t events;
    int32_t last_thread;
} TraceFile;

static void write_event(TraceFile *file, json_t *event) {
    fputs(file->events++ ? ",\n" : "\n", file->out);
    json_dumpf(event, file->out, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(event);
}

// Perfetto gives id 0 to the idle process, and wants each thread's id to be unique in the whole trace.
static int32_t process_id(int32_t rank) {
    return rank + 1;
}

static void write_name(TraceFile *file, const char *kind, int32_t rank, int32_t thread, json_t *name) {
    write_event(file, json_pack("{s:s, s:s, s:i, s:i, s:{s:o}}", "ph", "M", "name", kind, "pid",
                                process_id(rank), "tid", thread, "args", "name", name));
}

static void write_span(TraceFile *file, int32_t rank, int32_t thread, const RankSpan *span) {
    static const char *const amounts[TRACK_COUNT] = {
        [TRACK_STEP] = "step", [TRACK_TRANSFER] = "bytes", [TRACK_STORAGE] = "step"};
    json_t *event = json_pack("{s:s, s:s, s:s, s:i, s:i, s:I, s:I}", "ph", "X", "cat",
                              track_names[span->track], "name", span->name, "pid", process_id(rank), "tid",
                              thread, "ts", (json_int_t)span->began, "dur", (json_int_t)span->length);
    if (amounts[span->track])
        json_object_set_new(event, "args",
                            json_pack("{s:I}", amounts[span->track], (json_int_t)span->amount));
    write_event(file, event);
}

static void write_track(TraceFile *file, int32_t rank, const SpanList *list, Track track) {
    int32_t first = file->last_thread + 1;
    for (size_t i = 0; i < list->spans.count; i++) {
        const RankSpan *span = &list->spans.items[i];
        if (span->track != track)
            continue;
        if (first + span->lane > file->last_thread) // lanes come into use in their order
            write_name(file, "thread_name", rank, ++file->last_thread, json_string(track_names[track]));
        write_span(file, rank, first + span->lane, span);
    }
}

int64_t perfetto_write(const RunView *run, FILE *out) {
    int32_t ranks = spans_rank_count(run);
    TraceFile file = {out, .last_thread = process_id(ranks)};
    int64_t spans = 0;
    fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", out);
    for (int32_t rank = 0; rank < ranks; rank++) {
        SpanList list = spans_read(run, rank, INT64_MAX);
        if (list.spans.count > 0)
            write_name(&file, "process_name", rank, process_id(rank), json_sprintf("rank %d", rank));
        for (Track track = 0; track < TRACK_COUNT; track++)
            write_track(&file, rank, &list, track);
        spans += (int64_t)list.spans.count;
        spans_free(&list);
    }
    fputs("\n]}\n", out);
    return spans;
}
