// Where a box of a logical tensor lies in a device's memory.
#pragma once

#include "model/shards.h"

typedef struct {
    void *data;
    int64_t stride; // in elements
    Dtype dtype;
} Window;

// The shards must hold all of the box.
static inline Window window_into(const Shards *shards, int32_t param, Box box) {
    Box held = shards_box(shards, param);
    size_t skipped = (size_t)((box.row - held.row) * held.cols + box.col - held.col);
    return (Window){(char *)shards->data[param] + skipped * dtype_size(shards->dtype), held.cols,
                    shards->dtype};
}

static inline BoxCopy window_copy(Window to, Window from, Box box) {
    return (BoxCopy){to.data, from.data, box.rows, box.cols, to.stride, from.stride, to.dtype, from.dtype};
}
