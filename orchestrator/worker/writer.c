#include "orchestrator/worker/writer.h"

#include "base/log.h"
#include "base/trace.h"
#include "kernels/cpu/host_memory.h"
#include "orchestrator/rpc/messages.h"
#include "orchestrator/store/run_folder.h"
#include "reshard/checkpoint/store.h"

void writer_open(Writer *writer, Link *link, int32_t ranks_on_host) {
    *writer = (Writer){link, ranks_on_host, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void join(Writer *writer) {
    if (writer->has_thread)
        pthread_join(writer->thread, NULL);
    writer->has_thread = false;
}

static void unpin(Writer *writer) {
    if (writer->pinned_by)
        writer->pinned_by->ops->unpin(writer->pinned_by, writer->memory.base);
    writer->pinned_by = NULL;
}

// Clears one of the two reasons to hold the memory.
static void give_up(Writer *writer, bool *reason) {
    pthread_mutex_lock(&writer->lock);
    *reason = false;
    if (!writer->is_busy && !writer->keeps_memory)
        snapshot_memory_resize(&writer->memory, 0);
    pthread_mutex_unlock(&writer->lock);
}

void writer_release(Writer *writer) {
    unpin(writer);
    give_up(writer, &writer->keeps_memory);
}

void writer_close(Writer *writer) {
    join(writer);
    writer_release(writer);
    pthread_mutex_destroy(&writer->lock);
}

// `auto` leaves half of what the host has free to everything else.
static size_t memory_limit(const Writer *writer, const Job *job) {
    if (job->checkpoint.snapshot_mb != JOB_AUTO)
        return (size_t)job->checkpoint.snapshot_mb << 20;
    size_t share = host_memory_available() / 2 / (size_t)writer->ranks_on_host;
    return LARGER(share, writer->memory.bytes);
}

static void warn_once(Writer *writer, const char *trouble) {
    if (!writer->has_warned)
        log_warning(
            "%s, so training waits longer for each checkpoint (see the setting `checkpoint.snapshot_mb`)",
            trouble);
    writer->has_warned = true;
}

static void reserve(Writer *writer, const Job *job, const TrainedPart *parts, int32_t count) {
    join(writer);
    size_t bytes = snapshot_bytes(parts, count, memory_limit(writer, job));
    if (bytes != writer->memory.bytes)
        unpin(writer);
    snapshot_memory_resize(&writer->memory, bytes);
    if (job->checkpoint.snapshot_mb == JOB_AUTO &&
        writer->memory.bytes < snapshot_bytes(parts, count, SIZE_MAX))
        warn_once(writer, "host memory is too short for a whole snapshot");
    writer->keeps_memory = true;
    if (!writer->memory.base || writer->pinned_by)
        return;
    Device *device = parts[0].sets[0]->device;
    if (device->ops->pin(device, writer->memory.base, writer->memory.bytes))
        writer->pinned_by = device;
    else
        warn_once(writer, "the driver will not pin the snapshot's host memory");
}

void writer_prepare(Writer *writer, const Job *job, const TrainedPart *parts, int32_t count) {
    if (job->checkpoint.every > 0 && count > 0)
        reserve(writer, job, parts, count);
}

static void report(Writer *writer, bool ok, const PartRecords *records, bool will_assemble) {
    Message message = {MESSAGE_SAVED, .saved = {writer->step, will_assemble}};
    if (ok) {
        json_t *parts = parts_to_json(records);
        message_send_json(writer->link, controller_address, message, parts);
        json_decref(parts);
    } else {
        message_fail(&message, &writer->error);
        message_send(writer->link, controller_address, &message);
    }
}

static void assemble(Writer *writer) {
    Message request;
    message_await(writer->link, &request);
    TraceSpan span = trace_begin(TRACK_STORAGE, "checkpoint");
    bool ok = request.assemble.is_cancelled ||
              snapshot_assemble(&writer->snapshot, writer->on_progress, &writer->error);
    trace_end(span, writer->step);
    message_free(&request);
    report(writer, ok, &(PartRecords){0}, false);
}

static void *write_snapshot(void *context) {
    Writer *writer = context;
    TraceSpan span = trace_begin(TRACK_STORAGE, "checkpoint");
    bool ok = !writer->has_failed && snapshot_write(&writer->snapshot, writer->on_progress, &writer->error);
    trace_end(span, writer->step);
    give_up(writer, &writer->is_busy);
    bool will_assemble = ok && snapshot_is_shared(&writer->snapshot);
    report(writer, ok, &writer->snapshot.parts, will_assemble);
    if (will_assemble)
        assemble(writer);
    snapshot_free(&writer->snapshot);
    return NULL;
}

void writer_save(Writer *writer, const Job *job, const TrainedPart *parts, int32_t count, int32_t step,
                 OnProgress on_progress) {
    reserve(writer, job, parts, count);
    char *store = run_folder_checkpoints(job->output), *folder = checkpoint_store_partial(store, step);
    writer->step = step;
    writer->on_progress = on_progress;
    writer->has_failed =
        !snapshot_take(&writer->snapshot, folder, parts, count, writer->memory, on_progress, &writer->error);
    free(folder);
    free(store);
    writer->is_busy = writer->has_thread = true;
    if (pthread_create(&writer->thread, NULL, write_snapshot, writer) != 0)
        fatal("cannot start a thread");
}
