// Reads boxes from safetensors files, a piece at a time.
#include "model/files/tensor_files.h"

#include "base/convert.h"
#include "base/integers.h"
#include "base/memory.h"

enum { PIECE_VALUES = 1 << 20 };

// Values [first, first + count) of a member's dense box of one tensor.
typedef struct {
    const Param *param;
    Box box;
    int64_t first, count;
} Piece;

// Host memory for one piece.
typedef struct {
    float *wide;
    char *narrow;
} Staging;

static Staging staging_create(void) {
    return (Staging){memory_resize(NULL, PIECE_VALUES, sizeof(float)),
                     memory_resize(NULL, PIECE_VALUES, dtype_size(DTYPE_BF16))};
}

static void staging_free(Staging staging) {
    free(staging.wide);
    free(staging.narrow);
}

static char *staged(Staging staging, Dtype dtype) {
    return dtype == DTYPE_F32 ? (char *)staging.wide : staging.narrow;
}

// Returns where the piece lies as `to`, having lain as `from`.
static char *convert(Staging staging, Dtype from, Dtype to, int64_t count) {
    if (from != to && from != DTYPE_F32)
        dtype_widen(staging.wide, staging.narrow, from, (size_t)count);
    if (from != to && to != DTYPE_F32)
        dtype_narrow(staging.narrow, to, staging.wide, (size_t)count);
    return staged(staging, to);
}

static bool next_piece(Piece *piece) {
    piece->first += piece->count;
    piece->count = SMALLER(box_size(piece->box) - piece->first, PIECE_VALUES);
    return piece->count > 0;
}

// A box of whole rows is one run in the file; any other has a run for each row.
static bool read_piece(const DiskFile *file, TensorPlace place, Piece piece, char *bytes, Error *error) {
    Box box = piece.box;
    int64_t width = (int64_t)dtype_size(place.dtype), stride = piece.param->cols;
    for (int64_t at = piece.first, end = at + piece.count; at < end;) {
        int64_t row = at / box.cols, col = at % box.cols;
        int64_t run = box.cols == stride ? end - at : SMALLER(end - at, box.cols - col);
        int64_t offset = place.offset + ((box.row + row) * stride + box.col + col) * width;
        size_t size = (size_t)(run * width);
        if (!disk_read(file, bytes, size, offset, error))
            return false;
        bytes += size;
        at += run;
    }
    return true;
}

static bool read_box(const TensorFiles *files, Shards *into, int32_t param, Staging staging, Error *error) {
    TensorPlace place = files->places[param];
    size_t width = dtype_size(into->dtype);
    for (Piece piece = {&into->table->params[param], shards_box(into, param)}; next_piece(&piece);) {
        if (!read_piece(&files->files[place.file], place, piece, staged(staging, place.dtype), error))
            return false;
        into->device->ops->upload(into->device, (char *)into->data[param] + (size_t)piece.first * width,
                                  convert(staging, place.dtype, into->dtype, piece.count),
                                  (size_t)piece.count * width);
    }
    return true;
}

bool tensor_files_read(const TensorFiles *files, Shards *into, Error *error) {
    Staging staging = staging_create();
    bool ok = true;
    for (int32_t param = 0; ok && param < into->table->count; param++)
        ok = read_box(files, into, param, staging, error);
    staging_free(staging);
    return ok;
}

bool tensor_files_read_box(const TensorFiles *files, const ParamTable *table, int32_t param, Box box,
                           float *values, Error *error) {
    TensorPlace place = files->places[param];
    Piece whole = {&table->params[param], box, 0, box_size(box)};
    char *stored = memory_resize(NULL, (size_t)whole.count, dtype_size(place.dtype));
    bool ok = read_piece(&files->files[place.file], place, whole, stored, error);
    if (ok)
        dtype_widen(values, stored, place.dtype, (size_t)whole.count);
    free(stored);
    return ok;
}
