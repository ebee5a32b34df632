#include "model/layout.h"

#include "base/integers.h"

// A cut into n shards is also a cut into any multiple of n, so leaves never straddle shards.
static void cut_axis(int64_t *start, int64_t *size, const Param *param, int32_t shards, int32_t shard) {
    int64_t unit = param->unit, units = CEIL_DIV(*size, unit);
    int64_t first = part_start(units, shards, shard), end = part_start(units, shards, shard + 1);
    if (param->repeats_units)
        end = LARGER(end, first + 1);
    *start = first * unit;
    *size = SMALLER(end * unit, *size) - *start;
}

Box layout_box(Layout layout, int32_t member, const Param *param) {
    Box box = {0, param->rows, 0, param->cols};
    int32_t shard = member % layout.tp, replica = member / layout.tp;
    if (param->axis == SHARD_ROWS)
        cut_axis(&box.row, &box.rows, param, layout.tp, shard);
    if (param->axis == SHARD_COLS)
        cut_axis(&box.col, &box.cols, param, layout.tp, shard);
    if (layout.partitioned) {
        int64_t skipped = part_start(box.rows, layout.dp, replica);
        box.rows = part_start(box.rows, layout.dp, replica + 1) - skipped;
        box.row += skipped;
    }
    return box;
}

bool layout_repeats(Layout layout, int32_t member, const Param *param) {
    if (member % layout.tp == 0)
        return false;
    Box mine = layout_box(layout, member, param), before = layout_box(layout, member - 1, param);
    return mine.row == before.row && mine.col == before.col && box_size(mine) == box_size(before);
}
