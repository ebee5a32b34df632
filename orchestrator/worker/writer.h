// Writes a worker's share of each checkpoint from a thread of its own, which touches no device and no
// group. It lasts as long as the process, whatever becomes of the worker's roles.
#pragma once

#include "comm/link.h"
#include "orchestrator/spec/job.h"
#include "reshard/checkpoint/snapshot.h"

#include <pthread.h>

typedef struct {
    Link *link;
    int32_t ranks_on_host; // which share its memory
    Device *pinned_by;     // or NULL

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; // of the next two, and of releasing `memory`
    bool is_busy, keeps_memory;
    SnapshotMemory memory;
    Snapshot snapshot;
    OnProgress on_progress;
    int32_t step;
    bool has_failed;
    Error error;
    bool has_warned;
} Writer;

// The thread that drives the device calls all of these. `link` is that of PARTY_WRITER.
void writer_open(Writer *writer, Link *link, int32_t ranks_on_host);
// Waits for what is being written, and releases the memory.
void writer_close(Writer *writer);

// Takes and pins the host memory before the first save needs it. That takes longer than a copy into it, so
// the memory stays between saves.
void writer_prepare(Writer *writer, const Job *job, const TrainedPart *parts, int32_t count);
// Returns once the parts may change or go. Whatever happens, one MESSAGE_SAVED follows, and another
// if that asks for a MESSAGE_ASSEMBLE.
void writer_save(Writer *writer, const Job *job, const TrainedPart *parts, int32_t count, int32_t step,
                 OnProgress on_progress);
// Call it before the device closes. It does not wait: the memory goes as soon as nothing is being written.
void writer_release(Writer *writer);
