#include "reshard/transition/holdings.h"

#include "reshard/owners.h"

typedef struct {
    const Param *param;
    bool is_trained;
    double unit_bytes;
} Shape;

typedef VECTOR(Shape) Shapes;

static void add_shapes(Shapes *shapes, Carried carried, bool is_trained) {
    const ParamTable *table = carried.table;
    size_t first = shapes->count;
    for (const Param *param = table->params; param < table->params + table->count; param++) {
        size_t at = first;
        while (at < shapes->count && !params_cut_alike(shapes->items[at].param, param))
            at++;
        if (at == shapes->count)
            PUSH(shapes, (Shape){param, is_trained});
        shapes->items[at].unit_bytes += carried.element_bytes;
    }
}

static Box *boxes_of(const Transition *transition, Shapes shapes, const Placement *placement, int32_t role) {
    Pool pool = placement->pools[role];
    bool gathers = role_gathers(placement, transition->sharing, role);
    Box *boxes = NEW(Box, transition->cluster->ranks.count * shapes.count);
    for (size_t i = 0; i < shapes.count; i++) {
        Mesh mesh = mesh_partitioned(pool.mesh, shapes.items[i].is_trained || gathers);
        for (int32_t member = 0; member < pool.count; member++)
            boxes[(size_t)pool.ranks[member] * shapes.count + i] =
                mesh_box(mesh, member, shapes.items[i].param);
    }
    return boxes;
}

static bool borrows_everywhere(const Transition *transition, const Placement *placement, int32_t role) {
    RoleSet *held = roles_by_rank(placement, transition->sharing, transition->cluster->ranks.count);
    bool borrows = true;
    for (int32_t member = 0; member < placement->pools[role].count; member++)
        borrows &= (held[placement->pools[role].ranks[member]] & borrowing(role)) != 0;
    free(held);
    return borrows;
}

Holdings holdings_create(const Transition *transition, int32_t role, const Placement *to) {
    Shapes shapes = {0};
    if (transition->trained[role].table)
        add_shapes(&shapes, transition->trained[role], true);
    if (transition->frozen[role].table && !borrows_everywhere(transition, to, role))
        add_shapes(&shapes, transition->frozen[role], false);
    if (shapes.count == 0)
        return (Holdings){0};
    Holdings holdings = {(int32_t)shapes.count, NEW(double, shapes.count),
                         boxes_of(transition, shapes, transition->from, role),
                         boxes_of(transition, shapes, to, role)};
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
