#include "reshard/planner/holdings.h"

#include "reshard/owners.h"
#include "reshard/planner/forecast.h"
#include "reshard/planner/work.h"

typedef struct {
    const Param *param;
    bool partitioned;
    double unit_bytes;
} Shape;

typedef VECTOR(Shape) Shapes;

static void add_shapes(Shapes *shapes, const ParamTable *table, bool partitioned, double unit_bytes) {
    size_t first = shapes->count;
    for (const Param *param = table->params; param < table->params + table->count; param++) {
        size_t at = first;
        while (at < shapes->count && !params_cut_alike(shapes->items[at].param, param))
            at++;
        if (at == shapes->count)
            PUSH(shapes, (Shape){param, partitioned});
        shapes->items[at].unit_bytes += unit_bytes;
    }
}

static Box *boxes_of(const Problem *problem, Shapes shapes, Team team) {
    Box *boxes = NEW(Box, problem->cluster.seats.count * shapes.count);
    for (size_t i = 0; i < shapes.count; i++) {
        Mesh mesh = team_mesh(team);
        mesh.partitioned = shapes.items[i].partitioned;
        for (int32_t member = 0; member < team.count; member++)
            boxes[(size_t)team.ranks[member] * shapes.count + i] =
                mesh_box(mesh, member, shapes.items[i].param);
    }
    return boxes;
}

static bool borrows_everywhere(const Problem *problem, const Lineup *lineup, int32_t part) {
    PartSet *held = lineup_roles(problem, lineup);
    bool borrows = true;
    for (int32_t member = 0; member < lineup->teams[part].count; member++)
        borrows &= (held[lineup->teams[part].ranks[member]] & borrowing(part)) != 0;
    free(held);
    return borrows;
}

Holdings holdings_create(const Problem *problem, int32_t index, const Lineup *from, const Lineup *to) {
    const Part *part = &problem->parts[index];
    Team team = to->teams[index];
    Shapes shapes = {0};
    if (part->task == PART_LEARNS)
        add_shapes(&shapes, part->adapters ? part->adapters : part->table, true,
                   sizeof(float) + 2 * (part->has_byte_moments ? 1 : sizeof(float)));
    if ((part->task == PART_SCORES || part->adapters) && !borrows_everywhere(problem, to, index))
        add_shapes(&shapes, part->table, false,
                   operand_bytes(cluster_type(&problem->cluster, team.ranks[0])->kind));
    if (shapes.count == 0)
        return (Holdings){0};
    Holdings holdings = {(int32_t)shapes.count, NEW(double, shapes.count),
                         boxes_of(problem, shapes, from->teams[index]), boxes_of(problem, shapes, team)};
    for (size_t i = 0; i < shapes.count; i++)
        holdings.unit_bytes[i] = shapes.items[i].unit_bytes;
    free(shapes.items);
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
    a += a_rank * holdings->shapes;
    b += b_rank * holdings->shapes;
    double bytes = 0;
    for (int32_t i = 0; i < holdings->shapes; i++)
        if (a[i].row < b[i].row + b[i].rows && b[i].row < a[i].row + a[i].rows) // seldom, among many ranks
            bytes += holdings->unit_bytes[i] * (double)box_size(box_overlap(a[i], b[i]));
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
