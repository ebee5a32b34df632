#include "model/files/tensor_shares.h"

#include "base/convert.h"
#include "base/files.h"
#include "base/integers.h"
#include "model/files/disk.h"

#include <fcntl.h>

// Well within the usual limit of 1,024 descriptors. Further pieces are opened for each read.
enum { OPEN_PIECES = 256 };

static char *piece_path(const SetFile *file, int32_t member) {
    return string_format("%s.piece-%d", file->path, member);
}

static const float *rows_of_shards(void *context, int32_t param, Box rows, float *room, Error *error) {
    (void)error;
    const Shards *from = context;
    size_t width = dtype_size(from->dtype), count = (size_t)box_size(rows);
    size_t skipped = (size_t)((rows.row - shards_box(from, param).row) * rows.cols);
    void *values = (char *)from->data[param] + skipped * width;
    void *codes = from->device && from->dtype != DTYPE_F32 ? memory_resize(NULL, count, width) : NULL;
    if (from->device) {
        void *host = codes ? codes : room;
        from->device->ops->download(from->device, host, values, count * width);
        values = host;
    }
    if (from->dtype == DTYPE_F32)
        return values;
    dtype_widen(room, values, from->dtype, count);
    free(codes);
    return room;
}

bool tensor_share_write(const TensorSet *set, const Shards *from, Error *error) {
    RowSource source = {rows_of_shards, (void *)from};
    folder_refresh(set->folder);
    if (mesh_members(from->mesh) == 1)
        return tensor_set_write(set, ONLY_OWNER, source, error);
    SetFiles files = set_files_plan(set);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++) {
        SetFile piece = files.items[i];
        piece.path = piece_path(&piece, from->member);
        ok = set_file_write_boxes(set, &piece, from->mesh, from->member, source, error);
        free(piece.path);
    }
    set_files_free(&files);
    return ok;
}

// A file's rows are asked for in order, so each piece is read from its start to its end.
typedef struct {
    DiskFile file; // with no path while it is closed
    int64_t offset;
} Piece;

typedef struct {
    const TensorSet *set;
    const SetFile *file;
    Mesh mesh;
    Piece *pieces; // by member
} Assembly;

static bool read_on(const Assembly *assembly, int32_t member, void *bytes, size_t size, Error *error) {
    Piece *piece = &assembly->pieces[member];
    bool ok = true;
    if (!piece->file.path) {
        char *path = piece_path(assembly->file, member);
        ok = disk_open(&piece->file, path, O_RDONLY, error);
        free(path);
    }
    ok = ok && disk_read(&piece->file, bytes, size, piece->offset, error);
    piece->offset += (int64_t)size;
    if (member >= OPEN_PIECES)
        disk_close(&piece->file);
    return ok;
}

static const float *rows_of_pieces(void *context, int32_t index, Box rows, float *room, Error *error) {
    const Assembly *assembly = context;
    const Param *param = &assembly->set->table->params[index];
    Mesh mesh = assembly->mesh;
    Dtype dtype = assembly->set->dtype;
    char *stored = memory_resize(NULL, (size_t)box_size(rows), dtype_size(dtype));
    bool ok = true;
    for (int32_t member = 0; ok && member < mesh_members(mesh); member++) {
        Box box = mesh_box(mesh, member, param);
        int64_t first = LARGER(box.row, rows.row), end = SMALLER(box.row + box.rows, rows.row + rows.rows);
        if (first >= end || mesh_repeats(mesh, member, param))
            continue;
        size_t row_bytes = (size_t)box.cols * dtype_size(dtype);
        ok = read_on(assembly, member, stored, (size_t)(end - first) * row_bytes, error);
        for (int64_t row = first; ok && row < end; row++)
            dtype_widen(room + (row - rows.row) * rows.cols + box.col,
                        stored + (size_t)(row - first) * row_bytes, dtype, (size_t)box.cols);
    }
    free(stored);
    return ok ? room : NULL;
}

// The pieces go at once, so that the disk holds few files twice. They are closed first, or NFS would keep
// them under other names.
static bool assemble(const TensorSet *set, const SetFiles *files, size_t index, Mesh mesh, Error *error) {
    int32_t members = mesh_members(mesh);
    Assembly assembly = {set, &files->items[index], mesh, NEW(Piece, members)};
    bool ok = set_file_write(set, files, index, (RowSource){rows_of_pieces, &assembly}, error);
    for (int32_t member = 0; member < members; member++) {
        if (assembly.pieces[member].file.path)
            disk_close(&assembly.pieces[member].file);
        char *path = piece_path(assembly.file, member);
        ok = ok && path_remove(path, error);
        free(path);
        note_progress(set->on_progress);
    }
    free(assembly.pieces);
    return ok;
}

bool tensor_shares_assemble(const TensorSet *set, Mesh mesh, FileOwner owner, Error *error) {
    if (mesh_members(mesh) == 1)
        return true;
    folder_refresh(set->folder);
    SetFiles files = set_files_plan(set);
    bool ok = true;
    for (size_t i = 0; ok && i < files.count; i++)
        ok = !set_file_falls_to(&files, i, owner) || assemble(set, &files, i, mesh, error);
    set_files_free(&files);
    return ok;
}
