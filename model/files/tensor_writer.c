#include "model/files/tensor_writer.h"

#include "base/convert.h"
#include "base/files.h"
#include "base/integers.h"
#include "model/files/safetensors.h"

#include <fcntl.h>
#include <string.h>

enum { CHUNK_VALUES = 1 << 20 };
// A cache takes gigabytes at once, and a sync of them all would look like a hang.
enum { UNSYNCED_BYTES = 256 << 20 };

// The bytes of the tensors [first, end).
static int64_t range_bytes(const TensorSet *set, int32_t first, int32_t end) {
    const ParamTable *table = set->table;
    int64_t last = end < table->count ? table->params[end].first : table->elements;
    return (last - table->params[first].first) * (int64_t)dtype_size(set->dtype);
}

SetFiles set_files_plan(const TensorSet *set) {
    SetFiles files = {0};
    for (int32_t first = 0, end; first < set->table->count; first = end) {
        end = first + 1;
        while (end < set->table->count && range_bytes(set, first, end + 1) <= set->file_bytes)
            end++;
        PUSH(&files, (SetFile){first, end});
    }
    char *stem = path_join(set->folder, set->stem);
    for (size_t i = 0; i < files.count; i++)
        files.items[i].path = files.count == 1
                                  ? string_format("%s.safetensors", stem)
                                  : string_format("%s-%05zu-of-%05zu.safetensors", stem, i + 1, files.count);
    free(stem);
    return files;
}

void set_files_free(SetFiles *files) {
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    *files = (SetFiles){0};
}

// Where files are fewer than owners, theirs lie far apart, and so on different hosts.
bool set_file_falls_to(const SetFiles *files, size_t index, FileOwner owner) {
    return index * (size_t)owner.count / files->count == (size_t)owner.number;
}

static bool write_index(const TensorSet *set, const SetFiles *files, Error *error) {
    json_t *places = json_object();
    for (const SetFile *file = files->items; file < files->items + files->count; file++)
        for (int32_t param = file->first; param < file->end; param++)
            json_object_set_new(places, set->table->params[param].name, json_string(basename(file->path)));
    json_t *index = json_pack("{s:{s:I}, s:o}", "metadata", "total_size",
                              (json_int_t)range_bytes(set, 0, set->table->count), "weight_map", places);
    char *name = string_format("%s.safetensors.index.json", set->stem);
    bool ok = disk_write_json(set->folder, name, index, error);
    free(name);
    json_decref(index);
    return ok;
}

typedef struct {
    const TensorSet *set;
    DiskFile file;
    int64_t size, synced;
} Output;

static bool append(Output *out, const void *bytes, size_t size, Error *error) {
    if (!disk_write(&out->file, bytes, size, out->size, error))
        return false;
    out->size += (int64_t)size;
    note_progress(out->set->on_progress);
    if (out->size - out->synced < UNSYNCED_BYTES)
        return true;
    out->synced = out->size;
    return disk_sync(&out->file, error);
}

static bool append_box(Output *out, int32_t param, Box box, RowSource source, Error *error) {
    Dtype dtype = out->set->dtype;
    int64_t step = SMALLER(LARGER(CHUNK_VALUES / box.cols, 1), box.rows);
    float *room = memory_resize(NULL, (size_t)(step * box.cols), sizeof(float));
    void *narrow =
        dtype == DTYPE_F32 ? NULL : memory_resize(NULL, (size_t)(step * box.cols), dtype_size(dtype));
    bool ok = true;
    for (int64_t row = 0; ok && row < box.rows; row += step) {
        Box rows = {box.row + row, SMALLER(step, box.rows - row), box.col, box.cols};
        size_t count = (size_t)box_size(rows);
        const float *values = source.get(source.context, param, rows, room, error);
        if (values && narrow)
            dtype_narrow(narrow, dtype, values, count);
        ok = values && append(out, narrow ? narrow : values, count * dtype_size(dtype), error);
    }
    free(narrow);
    free(room);
    return ok;
}

static bool write_file(const TensorSet *set, const SetFile *file, const Buffer *header, Mesh mesh,
                       int32_t member, RowSource source, Error *error) {
    Output out = {set};
    bool ok = disk_open(&out.file, file->path, O_WRONLY | O_CREAT | O_EXCL, error) &&
              append(&out, header->data, header->size, error);
    for (int32_t i = file->first; ok && i < file->end; i++) {
        const Param *param = &set->table->params[i];
        Box box = mesh_box(mesh, member, param);
        ok = box_size(box) == 0 || mesh_repeats(mesh, member, param) ||
             append_box(&out, i, box, source, error);
    }
    ok = ok && disk_finish(&out.file, error);
    disk_close(&out.file);
    return ok;
}

bool set_file_write_boxes(const TensorSet *set, const SetFile *file, Mesh mesh, int32_t member,
                          RowSource source, Error *error) {
    return write_file(set, file, &(Buffer){0}, mesh, member, source, error);
}

bool set_file_write(const TensorSet *set, const SetFiles *files, size_t index, RowSource source,
                    Error *error) {
    const SetFile *file = &files->items[index];
    Buffer header = {0};
    safetensors_format_header(&header, &set->table->params[file->first], file->end - file->first, set->dtype);
    bool ok = write_file(set, file, &header, ONE_DEVICE, 0, source, error) &&
              (index > 0 || files->count == 1 || write_index(set, files, error));
    buffer_free(&header);
    return ok;
}

bool tensor_set_write(const TensorSet *set, FileOwner owner, RowSource source, Error *error) {
    SetFiles files = set_files_plan(set);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = !set_file_falls_to(&files, i, owner) || set_file_write(set, &files, i, source, error);
    set_files_free(&files);
    return ok;
}
