// The two layouts cut a tensor into cells, each with one set of holders and one of devices that want
// it. A host where some lack a cell makes two duties: to feed it to one of them, and to spread it to
// the others. Duties are balanced in slices of rows, and then become moves.
#include "reshard/plan.h"

#include "reshard/balance.h"
#include "reshard/owners.h"
#include "reshard/schedule.h"

// A slice weighs at most this fraction of the mean device's sending, unless it is a single row.
enum { GRAINS_PER_DEVICE = 64 };

// One cell's way to the devices of one host that lack it.
typedef struct {
    size_t feed;   // a duty of the holders on the host or, shared with other such hosts, of all holders
    size_t spread; // a duty of the holders on the host, which it prefers, and then of those that lack it
} Delivery;

typedef struct {
    Box box;
    int32_t param, slices;
    size_t stage;
    size_t first_delivery, end_delivery;
} Cell;

typedef struct {
    TransferPlan *plan;
    int64_t grain_bytes;
    VECTOR(Cell) cells;
    VECTOR(Delivery) deliveries;
    Duties duties;
} Planner;

static bool repeats_stage(const ParamTable *table, const Stage *stage, int32_t first, int32_t count) {
    bool same = count == stage->params_per_block;
    for (int32_t i = 0; same && i < count; i++)
        same = params_cut_alike(&table->params[stage->first_param + i], &table->params[first + i]);
    return same;
}

static void find_stages(TransferPlan *plan, const ParamTable *table) {
    for (int32_t block = 0; block < table->blocks; block++) {
        int32_t first = table->block_starts[block], count = table->block_starts[block + 1] - first;
        if (block > 0 && repeats_stage(table, &plan->stages.items[plan->stages.count - 1], first, count))
            plan->stages.items[plan->stages.count - 1].blocks++;
        else
            PUSH(&plan->stages, (Stage){first, count, .blocks = 1});
    }
}

static int32_t *members_by_device(Placed placed, int32_t devices) {
    int32_t *members = NEW(int32_t, devices);
    for (int32_t device = 0; device < devices; device++)
        members[device] = -1;
    for (int32_t member = 0; member < mesh_members(placed.mesh); member++) {
        int32_t device = placed.devices[member];
        REQUIRE(device >= 0 && device < devices && members[device] < 0);
        members[device] = member;
    }
    return members;
}

// Keeps what each device already holds of a tensor, and counts what it lacks.
static void keep_in_place(TransferPlan *plan, Stage *stage, int32_t index, const Param *param) {
    int64_t element_bytes = (int64_t)dtype_size(plan->to_dtype) * stage->blocks;
    for (int32_t device = 0; device < plan->devices; device++) {
        if (plan->to_members[device] < 0)
            continue;
        Box wanted = mesh_box(plan->to, plan->to_members[device], param), kept = {0};
        if (plan->from_members[device] >= 0)
            kept = box_overlap(wanted, mesh_box(plan->from, plan->from_members[device], param));
        if (box_size(kept) > 0)
            PUSH(&stage->kept, (Move){kept, index, device, device});
        plan->totals.local_bytes += box_size(kept) * element_bytes;
        plan->totals.least_bytes += (box_size(wanted) - box_size(kept)) * element_bytes;
    }
}

// Its units are whole cells, and it counts copies for bytes, until slice_cell.
static size_t add_duty(Duties *duties, Owners holders, int32_t copies) {
    PUSH(&duties->list, (Duty){duties->candidates.count, holders.count, holders.count, 0, copies});
    for (int32_t i = 0; i < holders.count; i++)
        PUSH(&duties->candidates, (Candidate){holders.items[i].device});
    return duties->list.count - 1;
}

static void add_deliveries(Planner *planner, Owners holders, Owners wanters) {
    Duties *duties = &planner->duties;
    size_t from_afar = SIZE_MAX;
    for (Owners later_holders = holders; wanters.count > 0;) {
        int32_t host = wanters.items->host, lacking = 0;
        Owners here = owners_take_host(&wanters, host), near = owners_take_host(&later_holders, host);
        for (int32_t i = 0; i < here.count; i++)
            lacking += !owners_include(near, here.items[i].device);
        if (lacking == 0)
            continue;
        if (near.count == 0 && from_afar == SIZE_MAX)
            from_afar = add_duty(duties, holders, 1);
        size_t feed = near.count ? add_duty(duties, near, 1) : from_afar;
        size_t spread = add_duty(duties, near, lacking - 1);
        for (int32_t i = 0; i < here.count; i++)
            if (!owners_include(near, here.items[i].device))
                PUSH(&duties->candidates, (Candidate){here.items[i].device});
        duties->list.items[spread].count += lacking;
        duties->list.items[spread].units++;
        duties->list.items[feed].units++;
        PUSH(&planner->deliveries, (Delivery){feed, spread});
    }
}

// Chooses the cell's slices, and makes them the units of its duties, which are the last in the list.
static void slice_cell(Planner *planner, Cell *cell, size_t first_duty) {
    const TransferPlan *plan = planner->plan;
    Duty *duties = planner->duties.list.items;
    int64_t bytes =
        box_size(cell->box) * (int64_t)dtype_size(plan->to_dtype) * plan->stages.items[cell->stage].blocks;
    int64_t copies = 1, slices = 1;
    for (size_t i = first_duty; i < planner->duties.list.count; i++)
        copies = LARGER(copies, duties[i].unit_bytes);
    while (slices < cell->box.rows && bytes * copies / slices > planner->grain_bytes)
        slices *= 2;
    cell->slices = (int32_t)SMALLER(slices, cell->box.rows);
    for (size_t i = first_duty; i < planner->duties.list.count; i++) {
        duties[i].units *= cell->slices;
        duties[i].unit_bytes *= bytes / cell->slices;
    }
}

static void add_cells(Planner *planner, size_t stage, int32_t param, const Ownership *from,
                      const Ownership *to) {
    for (size_t i = 0; i < from->boxes.count; i++)
        for (size_t j = 0; j < to->boxes.count; j++) {
            Owners holders = from->boxes.items[i], wanters = to->boxes.items[j];
            Box box = box_overlap(holders.items->box, wanters.items->box);
            if (box_size(box) == 0)
                continue;
            size_t first_duty = planner->duties.list.count;
            Cell cell = {box, param, .stage = stage, .first_delivery = planner->deliveries.count};
            add_deliveries(planner, holders, wanters);
            cell.end_delivery = planner->deliveries.count;
            slice_cell(planner, &cell, first_duty);
            PUSH(&planner->cells, cell);
        }
}

// Who does what for a run of a delivery's slices.
typedef struct {
    int32_t param, feeder, spreader;
    bool relayed; // the spreader is one of those that lack it
    const Candidate *lacking;
    int32_t lacking_count;
} Route;

static void send_piece(Rounds *rounds, const Route *route, Box box) {
    int32_t entry = route->relayed ? route->spreader : route->lacking->device;
    int32_t arrival = rounds_add(rounds, (Move){box, route->param, route->feeder, entry});
    int32_t ready = route->relayed ? arrival + RELAY_ROUNDS : 0;
    for (int32_t i = 0; i < route->lacking_count; i++)
        if (route->lacking[i].device != entry)
            rounds_add(rounds, (Move){box, route->param, route->spreader, route->lacking[i].device, ready,
                                      route->relayed});
}

// In pieces that fit a bucket: whole rows, unless one row is too long.
static void send_box(const TransferPlan *plan, Rounds *rounds, const Route *route, Box box) {
    int64_t room = (int64_t)(plan->bucket_bytes / dtype_size(plan->to_dtype));
    int64_t cols = SMALLER(box.cols, room), rows = room / cols;
    for (int64_t row = 0; row < box.rows; row += rows)
        for (int64_t col = 0; col < box.cols; col += cols)
            send_piece(rounds, route,
                       (Box){box.row + row, SMALLER(rows, box.rows - row), box.col + col,
                             SMALLER(cols, box.cols - col)});
}

static Candidate *next_on_duty(Candidate *candidate) {
    while (candidate->units == 0)
        candidate++;
    return candidate;
}

// Uses up the candidates' units in order, so that a holder serves few hosts, with long runs of rows.
static void deliver(Planner *planner, Rounds *rounds, const Cell *cell, Delivery delivery) {
    Candidate *candidates = planner->duties.candidates.items;
    const Duty *spread = &planner->duties.list.items[delivery.spread];
    Candidate *feeder = &candidates[planner->duties.list.items[delivery.feed].first];
    Candidate *spreader = &candidates[spread->first], *lacking = spreader + spread->preferred;
    for (int32_t slice = 0, run = 0; slice < cell->slices; slice += run) {
        feeder = next_on_duty(feeder);
        spreader = next_on_duty(spreader);
        run = SMALLER(feeder->units, spreader->units);
        feeder->units -= run;
        spreader->units -= run;
        Route route = {cell->param,         feeder->device, spreader->device,
                       spreader >= lacking, lacking,        spread->count - spread->preferred};
        int64_t row = part_start(cell->box.rows, cell->slices, slice);
        int64_t end = part_start(cell->box.rows, cell->slices, slice + run);
        send_box(planner->plan, rounds, &route,
                 (Box){cell->box.row + row, end - row, cell->box.col, cell->box.cols});
    }
}

static int64_t block_bytes(const TransferPlan *plan, const Stage *stage) {
    size_t bytes = 0;
    for (size_t round = 0; round < stage->rounds.count; round++)
        for (size_t i = 0; i < stage->rounds.items[round].count; i++)
            bytes += move_bytes(plan, &stage->rounds.items[round].items[i]);
    return (int64_t)bytes;
}

static void make_moves(Planner *planner) {
    TransferPlan *plan = planner->plan;
    for (size_t s = 0, c = 0; s < plan->stages.count; s++) {
        Stage *stage = &plan->stages.items[s];
        Rounds *rounds = rounds_open(plan, stage);
        for (; c < planner->cells.count && planner->cells.items[c].stage == s; c++) {
            const Cell *cell = &planner->cells.items[c];
            for (size_t i = cell->first_delivery; i < cell->end_delivery; i++)
                deliver(planner, rounds, cell, planner->deliveries.items[i]);
        }
        rounds_close(rounds);
        plan->totals.sent_bytes += block_bytes(plan, stage) * stage->blocks;
    }
}

static void plan_sending(TransferPlan *plan, const ParamTable *table, Placed from, Placed to,
                         Topology topology) {
    Planner planner = {plan, plan->totals.least_bytes / plan->devices / GRAINS_PER_DEVICE};
    for (size_t s = 0; s < plan->stages.count; s++)
        for (int32_t i = 0; i < plan->stages.items[s].params_per_block; i++) {
            const Param *param = &table->params[plan->stages.items[s].first_param + i];
            Ownership held = ownership_create(from, topology, param);
            Ownership wanted = ownership_create(to, topology, param);
            add_cells(&planner, s, i, &held, &wanted);
            ownership_free(&held);
            ownership_free(&wanted);
        }
    duties_balance(&planner.duties, plan->devices);
    make_moves(&planner);
    free(planner.cells.items);
    free(planner.deliveries.items);
    free(planner.duties.list.items);
    free(planner.duties.candidates.items);
}

TransferPlan *plan_create(const ParamTable *table, Placed from, Placed to, Topology topology,
                          size_t bucket_bytes) {
    REQUIRE((from.dtype == to.dtype || from.dtype == DTYPE_F32) && bucket_bytes >= MOVE_ALIGNMENT);
    TransferPlan *plan = NEW(TransferPlan, 1);
    *plan = (TransferPlan){.devices = topology.devices,
                           .from = from.mesh,
                           .to = to.mesh,
                           .from_members = members_by_device(from, topology.devices),
                           .to_members = members_by_device(to, topology.devices),
                           .from_dtype = from.dtype,
                           .to_dtype = to.dtype,
                           .bucket_bytes = bucket_bytes / MOVE_ALIGNMENT * MOVE_ALIGNMENT};
    find_stages(plan, table);
    for (size_t s = 0; s < plan->stages.count; s++) {
        Stage *stage = &plan->stages.items[s];
        for (int32_t i = 0; i < stage->params_per_block; i++)
            keep_in_place(plan, stage, i, &table->params[stage->first_param + i]);
    }
    if (plan->totals.least_bytes > 0)
        plan_sending(plan, table, from, to, topology);
    return plan;
}

void plan_free(TransferPlan *plan) {
    if (!plan)
        return;
    for (size_t s = 0; s < plan->stages.count; s++) {
        Stage *stage = &plan->stages.items[s];
        for (size_t round = 0; round < stage->rounds.count; round++)
            free(stage->rounds.items[round].items);
        free(stage->rounds.items);
        free(stage->kept.items);
    }
    free(plan->stages.items);
    free(plan->from_members);
    free(plan->to_members);
    free(plan);
}

PlanTotals plan_totals(const TransferPlan *plan) {
    return plan->totals;
}
