#include "reshard/planner/holdings.h"

#include "reshard/owners.h"
#include "reshard/planner/work.h"

static bool are_cut_alike(const Param *a, const Param *b) {
    return a->rows == b->rows && a->cols == b->cols && a->axis == b->axis && a->unit == b->unit &&
           a->repeats_units == b->repeats_units;
}

static Box *boxes_of(const Problem *problem, const Param *const *shapes, int32_t count, Team team,
                     bool partitioned) {
    Box *boxes = NEW(Box, problem->cluster.seats.count * (size_t)count);
    Layout layout = team_layout(team);
    layout.partitioned = partitioned;
    for (int32_t member = 0; member < team.count; member++)
        for (int32_t i = 0; i < count; i++)
            boxes[team.ranks[member] * count + i] = layout_box(layout, member, shapes[i]);
    return boxes;
}

Holdings holdings_create(const Problem *problem, int32_t index, Team from, Team to) {
    const Part *part = &problem->parts[index];
    if (part->task != PART_SCORES && part->task != PART_LEARNS)
        return (Holdings){0};
    bool learns = part->task == PART_LEARNS;
    double bytes = learns ? 3 * sizeof(float) * part->learning_share
                          : operand_bytes(cluster_type(&problem->cluster, to.ranks[0])->kind);
    const ParamTable *table = part->table;
    const Param **shapes = NEW(const Param *, table->count);
    Holdings holdings = {.unit_bytes = NEW(double, table->count)};
    for (const Param *param = table->params; param < table->params + table->count; param++) {
        int32_t shape = 0;
        while (shape < holdings.shapes && !are_cut_alike(shapes[shape], param))
            shape++;
        if (shape == holdings.shapes)
            shapes[holdings.shapes++] = param;
        holdings.unit_bytes[shape] += bytes;
    }
    holdings.held = boxes_of(problem, shapes, holdings.shapes, from, learns);
    holdings.wanted = boxes_of(problem, shapes, holdings.shapes, to, learns);
    free((void *)shapes);
    return holdings;
}

void holdings_free(Holdings *holdings) {
    free(holdings->unit_bytes);
    free(holdings->held);
    free(holdings->wanted);
    *holdings = (Holdings){0};
}

static double common_bytes(const Holdings *holdings, const Box *a, int32_t a_rank, const Box *b,
                           int32_t b_rank) {
    double bytes = 0;
    for (int32_t i = 0; i < holdings->shapes; i++)
        bytes += holdings->unit_bytes[i] * (double)box_size(box_overlap(a[a_rank * holdings->shapes + i],
                                                                        b[b_rank * holdings->shapes + i]));
    return bytes;
}

double holdings_common(const Holdings *holdings, int32_t holder, int32_t wanter) {
    return common_bytes(holdings, holdings->held, holder, holdings->wanted, wanter);
}

double holdings_held(const Holdings *holdings, int32_t rank) {
    return common_bytes(holdings, holdings->held, rank, holdings->held, rank);
}

double holdings_wanted(const Holdings *holdings, int32_t rank) {
    return common_bytes(holdings, holdings->wanted, rank, holdings->wanted, rank);
}
