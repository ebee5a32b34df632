// A layout says which box of each logical tensor a device holds.
#pragma once

#include "kernels/device.h"
#include "model/params.h"

typedef struct {
    int64_t row, rows, col, cols;
} Box;

// Member m of a layout is shard m % tp of replica m / tp.
typedef struct {
    int32_t tp, dp;
    bool partitioned; // replicas divide each shard's rows among them, as they do optimizer state
} Layout;

// May be empty.
Box layout_box(Layout layout, int32_t member, const Param *param);

// Whether the shard before this one holds the same box, so that a sum over members must skip it.
bool layout_repeats(Layout layout, int32_t member, const Param *param);

static inline int64_t box_size(Box box) {
    return box.rows * box.cols;
}

static inline Region box_region(Box box, const Param *param) {
    return (Region){box.rows, box.cols, param->first + box.row * param->cols + box.col, param->cols};
}
