#include "model/box.h"

#include "base/integers.h"

// The boundaries of n shards are also boundaries of any multiple of n, so the leaves of a sum (parallel.h)
// never straddle shards.
static void cut(int64_t *start, int64_t *size, const Param *param, Mesh mesh, int32_t member, MeshAxis axis) {
    if (axis == AXIS_NONE)
        return;
    int32_t shards = mesh_size(mesh, axis), shard = mesh_coordinate(mesh, member, axis);
    int64_t unit = param->unit, units = CEIL_DIV(*size, unit);
    int64_t first = part_start(units, shards, shard), end = part_start(units, shards, shard + 1);
    if (param->repeats_units)
        end = LARGER(end, first + 1);
    *start = first * unit;
    *size = SMALLER(end * unit, *size) - *start;
}

Box mesh_box(Mesh mesh, int32_t member, const Param *param) {
    Box box = {0, param->rows, 0, param->cols};
    cut(&box.row, &box.rows, param, mesh, member, param->cut.rows);
    cut(&box.col, &box.cols, param, mesh, member, param->cut.cols);
    if (mesh.partitioned) {
        int32_t replica = mesh_coordinate(mesh, member, AXIS_DP);
        int64_t skipped = part_start(box.rows, mesh.dp, replica);
        box.rows = part_start(box.rows, mesh.dp, replica + 1) - skipped;
        box.row += skipped;
    }
    return box;
}

bool mesh_repeats(Mesh mesh, int32_t member, const Param *param) {
    for (MeshAxis axis = AXIS_TP; axis < AXIS_DP; axis++) {
        if (mesh_coordinate(mesh, member, axis) == 0)
            continue;
        Box mine = mesh_box(mesh, member, param),
            before = mesh_box(mesh, member - mesh_stride(mesh, axis), param);
        if (mine.row == before.row && mine.col == before.col && box_size(mine) == box_size(before))
            return true;
    }
    return false;
}
