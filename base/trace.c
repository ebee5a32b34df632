#include "base/trace.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/nvtx.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MOST_WAITING = 1 << 17, WRITE_SECONDS = 1, CLOSE_SECONDS = 5 };

const char *const track_names[TRACK_COUNT] = {"step",     "controller", "device",
                                              "transfer", "storage",    "environment"};

typedef struct {
    double began, ended;
    int64_t amount;
    Track track;
    char name[44];
} Record;
typedef VECTOR(Record) Records;

static struct {
    char *folder;
    int32_t rank;
    int64_t file_bytes;
    double unix_offset; // of clock_now
    pthread_t thread;
    sem_t stop;
    bool has_warned;

    _Atomic bool is_open;
    pthread_mutex_t lock; // of the next two
    Records waiting;
    bool has_dropped;
} trace = {.lock = PTHREAD_MUTEX_INITIALIZER};

char *trace_path(const char *folder, int32_t rank, TraceStream stream, TraceAge age) {
    return string_format("%s/rank-%d.%s%s.jsonl", folder, rank, stream == TRACE_CALLS ? "calls" : "phases",
                         age == TRACE_OLDER ? ".older" : "");
}

static void warn_of_gaps(const char *cause) {
    if (!trace.has_warned)
        log_warning("%s: rank %d's trace will have gaps: %s", trace.folder, trace.rank, cause);
    trace.has_warned = true;
}

static char *quote(const char *name) {
    json_t *string = json_string(name);
    char *quoted = string ? json_dumps(string, JSON_ENCODE_ANY) : string_clone("\"?\"");
    json_decref(string);
    return quoted;
}

// Both ends are rounded alike, so that spans which touch do not come to overlap.
static int64_t microseconds(double time) {
    return llround(trace.unix_offset * 1e6) + llround(time * 1e6);
}

static void format_records(const Records *records, TraceStream stream, Buffer *out) {
    const char *name = NULL;
    char *quoted = NULL;
    for (size_t i = 0; i < records->count; i++) {
        const Record *record = &records->items[i];
        if ((record->track == TRACK_ENVIRONMENT) != (stream == TRACE_CALLS))
            continue;
        if (!name || strcmp(name, record->name) != 0) {
            free(quoted);
            quoted = quote(name = record->name);
        }
        int64_t began = microseconds(record->began);
        buffer_format(out, "[%" PRId64 ",%" PRId64 ",\"%s\",%s,%" PRId64 "]\n", began,
                      microseconds(record->ended) - began, track_names[record->track], quoted,
                      record->amount);
    }
    free(quoted);
}

// A crash or a full disk may have left half a line, which must not spoil the next.
static void end_last_line(FILE *file) {
    bool is_cut = fseeko(file, -1, SEEK_END) == 0 && fgetc(file) != '\n';
    if (fseeko(file, 0, SEEK_END) == 0 && is_cut)
        fputc('\n', file);
}

static void append(TraceStream stream, const Buffer *lines) {
    char *newer = trace_path(trace.folder, trace.rank, stream, TRACE_NEWER);
    char *older = trace_path(trace.folder, trace.rank, stream, TRACE_OLDER);
    FILE *file = folder_create(trace.folder, &(Error){0}) ? fopen(newer, "a+e") : NULL;
    if (file)
        end_last_line(file);
    bool ok = file && fwrite(lines->data, lines->size, 1, file) == 1;
    bool is_full = ok && ftello(file) >= trace.file_bytes;
    ok &= file && fclose(file) == 0;
    if (!ok || (is_full && rename(newer, older) != 0))
        warn_of_gaps(strerror(errno));
    free(older);
    free(newer);
}

static void write_waiting(void) {
    pthread_mutex_lock(&trace.lock);
    Records records = trace.waiting;
    trace.waiting = (Records){0};
    bool has_dropped = trace.has_dropped;
    pthread_mutex_unlock(&trace.lock);
    if (has_dropped)
        warn_of_gaps("it cannot be written as fast as it grows");
    for (TraceStream stream = 0; stream < TRACE_STREAMS; stream++) {
        Buffer lines = {0};
        format_records(&records, stream, &lines);
        if (lines.size > 0)
            append(stream, &lines);
        buffer_free(&lines);
    }
    free(records.items);
}

static struct timespec seconds_from_now(clockid_t clock, int seconds) {
    struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += seconds;
    return time;
}

static void *keep_writing(void *context) {
    (void)context;
    pthread_setname_np(pthread_self(), "baton-trace");
    for (bool is_last = false; !is_last; write_waiting()) {
        struct timespec deadline = seconds_from_now(CLOCK_MONOTONIC, WRITE_SECONDS);
        is_last = sem_clockwait(&trace.stop, CLOCK_MONOTONIC, &deadline) == 0;
    }
    return NULL;
}

void trace_open(const char *folder, int32_t rank, int64_t most_bytes) {
    if (most_bytes == 0)
        return;
    struct timespec now = seconds_from_now(CLOCK_REALTIME, 0);
    trace.unix_offset = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec - clock_now();
    trace.folder = string_clone(folder);
    trace.rank = rank;
    trace.file_bytes = most_bytes / TRACE_STREAMS / TRACE_AGES;
    REQUIRE(sem_init(&trace.stop, 0, 0) == 0);
    trace.is_open = pthread_create(&trace.thread, NULL, keep_writing, NULL) == 0;
    if (!trace.is_open)
        warn_of_gaps("cannot start a thread");
}

void trace_close(void) {
    if (!trace.is_open)
        return;
    trace.is_open = false;
    sem_post(&trace.stop);
    struct timespec deadline = seconds_from_now(CLOCK_REALTIME, CLOSE_SECONDS);
    if (pthread_timedjoin_np(trace.thread, NULL, &deadline) != 0)
        return; // it hangs on its disk, and ends with the process
    sem_destroy(&trace.stop);
    free(trace.folder);
}

void trace_record(Track track, const char *name, double began, double ended, int64_t amount) {
    if (!trace.is_open)
        return;
    Record record = {began, ended, amount, track};
    size_t size = strnlen(name, sizeof record.name - 1);
    while (size > 0 && (name[size] & 0xc0) == 0x80) // a cut falls between characters
        size--;
    memcpy(record.name, name, size);
    pthread_mutex_lock(&trace.lock);
    if (trace.waiting.count < MOST_WAITING)
        PUSH(&trace.waiting, record);
    else
        trace.has_dropped = true;
    pthread_mutex_unlock(&trace.lock);
}

TraceSpan trace_begin(Track track, const char *name) {
    nvtx_push(name);
    return (TraceSpan){track, name, clock_now()};
}

void trace_end(TraceSpan span, int64_t amount) {
    nvtx_pop();
    trace_record(span.track, span.name, span.began, clock_now(), amount);
}
