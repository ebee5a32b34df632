// What a rank did, and when. Recording a span only copies it; a thread of its own writes them out, and if
// that falls behind, spans are dropped. docs/metrics.md describes the files.
#pragma once

#include <stdint.h>

// Each row says what a span's amount is, if it has one.
typedef enum {
    TRACK_STEP, // its number
    TRACK_CONTROLLER,
    TRACK_DEVICE,
    TRACK_TRANSFER,    // the bytes that all ranks sent, of the roles that this one has a part in
    TRACK_STORAGE,     // the step that is saved
    TRACK_ENVIRONMENT, // these may overlap
    TRACK_COUNT
} Track;
extern const char *const track_names[TRACK_COUNT];

// A rank's environment calls are many, so they have files of their own, and never push its phases out.
typedef enum { TRACE_PHASES, TRACE_CALLS, TRACE_STREAMS } TraceStream;
// A full file becomes the older one, in place of the one before it.
typedef enum { TRACE_OLDER, TRACE_NEWER, TRACE_AGES } TraceAge;
// The caller frees it.
char *trace_path(const char *folder, int32_t rank, TraceStream stream, TraceAge age);

// The rank's files stay within about `most_bytes`; with 0 there are none. Trouble with them is a warning.
void trace_open(const char *folder, int32_t rank, int64_t most_bytes);
void trace_close(void);

// Any thread may call these, also where no trace is open. Times are those of clock_now.
void trace_record(Track track, const char *name, double began, double ended, int64_t amount);

// A span that one thread begins and ends. Under NVIDIA's profilers it is an NVTX range too.
typedef struct {
    Track track;
    const char *name;
    double began;
} TraceSpan;
TraceSpan trace_begin(Track track, const char *name);
void trace_end(TraceSpan span, int64_t amount);
