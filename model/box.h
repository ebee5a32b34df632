// Where tensors are cut: the box of each logical tensor that a member of a mesh holds.
#pragma once

#include "kernels/device.h"
#include "model/params.h"

typedef struct {
    int64_t row, rows, col, cols;
} Box;

// May be empty.
Box mesh_box(Mesh mesh, int32_t member, const Param *param);

// Whether an earlier shard of its replica holds the same box, so that a sum over members must skip it.
bool mesh_repeats(Mesh mesh, int32_t member, const Param *param);

// Whether every member of every mesh holds the same box of both.
static inline bool params_cut_alike(const Param *a, const Param *b) {
    return a->rows == b->rows && a->cols == b->cols && a->cut.rows == b->cut.rows &&
           a->cut.cols == b->cut.cols && a->unit == b->unit && a->repeats_units == b->repeats_units;
}

static inline int64_t box_size(Box box) {
    return box.rows * box.cols;
}

static inline Region box_region(Box box, const Param *param) {
    return (Region){box.rows, box.cols, param->first + box.row * param->cols + box.col, param->cols};
}
