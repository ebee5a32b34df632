// Writes a model-shaped set of tensors as safetensors files. One process writes a file, from its start to its
// end: shared file systems cache by the page, so two hosts that write one file undo each other's work.
#pragma once

#include "base/buffer.h"
#include "base/dtype.h"
#include "base/memory.h"
#include "model/box.h"

#define TENSOR_FILE_BYTES INT64_C(5000000000)

// Told of each few MiB that are done, so that slow storage can be told from stuck storage. All zeros is none.
typedef struct {
    void (*call)(void *context);
    void *context;
} OnProgress;

static inline void note_progress(OnProgress on_progress) {
    if (on_progress.call)
        on_progress.call(on_progress.context);
}

// STEM.safetensors, or several files and their index, none of which exists yet.
typedef struct {
    const char *folder, *stem;
    const ParamTable *table;
    Dtype dtype;
    int64_t file_bytes; // a file ends before the tensor that would take it past this
    OnProgress on_progress;
} TensorSet;

// Gives the values of a few rows of a tensor, dense: in `room`, or where they already lie. NULL is an error.
// Within a file it is asked for them in order.
typedef struct {
    const float *(*get)(void *context, int32_t param, Box rows, float *room, Error *error);
    void *context;
} RowSource;

// One of the processes among which a set's files are dealt out.
typedef struct {
    int32_t number, count;
} FileOwner;

static const FileOwner ONLY_OWNER = {0, 1};

// Writes and syncs the files that fall to `owner`. It waits for nobody.
bool tensor_set_write(const TensorSet *set, FileOwner owner, RowSource source, Error *error);

// The same, a file at a time.

typedef struct {
    int32_t first, end; // its range in the table
    char *path;
} SetFile;

typedef VECTOR(SetFile) SetFiles;

SetFiles set_files_plan(const TensorSet *set);
void set_files_free(SetFiles *files);
bool set_file_falls_to(const SetFiles *files, size_t index, FileOwner owner);
// The index goes with the first file.
bool set_file_write(const TensorSet *set, const SetFiles *files, size_t index, RowSource source,
                    Error *error);
// Writes a member's boxes of the file's tensors, back to back and with no header. Those that the member
// only repeats are left out.
bool set_file_write_boxes(const TensorSet *set, const SetFile *file, Mesh mesh, int32_t member,
                          RowSource source, Error *error);
