#include "reshard/planner/forecast.h"

#include "base/integers.h"
#include "comm/group.h"
#include "reshard/offload.h"
#include "reshard/planner/work.h"

#include <math.h>

static void mark_loans(PartSet *held, const Problem *problem, const Lineup *lineup, int32_t part,
                       int32_t owner) {
    Team lender = lineup->teams[owner], borrower = lineup->teams[part];
    if (!problem->parts[part].borrows || part == owner || lender.count == 0 || lender.tp != borrower.tp)
        return;
    int32_t *shards = NEW(int32_t, problem->cluster.seats.count);
    for (int32_t i = 0, shard = 1; i < lender.count; i++, shard = shard == lender.tp ? 1 : shard + 1)
        shards[lender.ranks[i]] = shard;
    for (int32_t i = 0, shard = 1; i < borrower.count; i++, shard = shard == lender.tp ? 1 : shard + 1)
        held[borrower.ranks[i]] |= shards[borrower.ranks[i]] == shard ? borrowing(part) : 0;
    free(shards);
}

PartSet *lineup_roles(const Problem *problem, const Lineup *lineup) {
    PartSet *held = NEW(PartSet, problem->cluster.seats.count);
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        mark_loans(held, problem, lineup, part, problem->policy);
        mark_loans(held, problem, lineup, part, problem->sampler);
    }
    for (int32_t part = 0; part < MAX_PARTS; part++)
        for (int32_t i = 0; i < lineup->teams[part].count; i++)
            held[lineup->teams[part].ranks[i]] |= 1U << part;
    return held;
}

static double lean_bytes(const Problem *problem, int32_t part, Team team) {
    const Size *size = part_size(&problem->parts[part], team.tp);
    return bytes_at(size->lean, team) +
           (part == problem->sampler ? size->sequence_bytes * sampler_sequences(problem, team) : 0);
}

static bool needs_sync(const Problem *problem, const Lineup *lineup) {
    Team policy = lineup->teams[problem->policy], sampler = lineup->teams[problem->sampler];
    return policy.count > 0 && sampler.count > 0 && !teams_equal(policy, sampler);
}

// A rank that is asked what it needs.
typedef struct {
    const Problem *problem;
    const Lineup *lineup;
    PartSet held;
    double memory, host_memory;
} Tenant;

static bool can_offload(const Tenant *tenant, int32_t part) {
    return tenant->held >> part & 1 && !(tenant->held & borrowing(part)) &&
           bytes_at(part_size(&tenant->problem->parts[part], tenant->lineup->teams[part].tp)->movable,
                    tenant->lineup->teams[part]) > 0;
}

// Of ranks that lie `stride` apart.
static double group_bytes(const Problem *problem, int32_t members, int32_t stride) {
    return (double)nccl_bytes(members, SMALLER(members, LARGER(problem->linked_gpus / stride, 1)));
}

// Parts with like teams share their groups.
static double communicator_bytes(const Tenant *tenant, bool syncs) {
    const Problem *problem = tenant->problem;
    const Team *teams = tenant->lineup->teams;
    double bytes =
        syncs ? group_bytes(problem, LARGER(teams[problem->policy].count, teams[problem->sampler].count), 1)
              : 0;
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        bool has_shards = tenant->held >> part & 1,
             has_replicas = has_shards && problem->parts[part].task == PART_LEARNS;
        for (int32_t other = 0; other < part && (has_shards || has_replicas); other++) {
            bool cuts_alike = tenant->held >> other & 1 && teams[other].tp == teams[part].tp;
            has_shards &= !cuts_alike;
            has_replicas &= !(cuts_alike && problem->parts[other].task == PART_LEARNS &&
                              teams[other].count == teams[part].count);
        }
        bytes += has_shards ? group_bytes(problem, teams[part].tp, 1) : 0;
        bytes += has_replicas ? group_bytes(problem, teams[part].count / teams[part].tp, teams[part].tp) : 0;
    }
    return bytes;
}

// Roles take turns, so they need the largest of their working memories: see orchestrator/worker/roles.h.
static Need need_with(const Tenant *tenant, Offload offload) {
    const Problem *problem = tenant->problem;
    PartSet held = tenant->held;
    bool syncs =
        held & (1U << problem->policy | 1U << problem->sampler) && needs_sync(problem, tenant->lineup);
    double lean = syncs ? problem->sync_bytes : 0, working = lean;
    Need need = {.lasting = problem->linked_gpus > 0 ? communicator_bytes(tenant, syncs) : 0};
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        if (!(held >> part & 1))
            continue;
        Team team = tenant->lineup->teams[part];
        const Size *size = part_size(&problem->parts[part], team.tp);
        bool learns = problem->parts[part].task == PART_LEARNS;
        bool moves = (learns ? offload.optimizer : offload.reference) && can_offload(tenant, part);
        double moved = moves ? bytes_at(size->movable, team) : 0, visiting = learns ? 0 : moved;
        need.offloaded |= (PartSet)moves << part;
        need.host += moved;
        if (!(held & borrowing(part)))
            need.lasting += bytes_at(size->lasting, team) - moved;
        lean = fmax(lean, lean_bytes(problem, part, team) + visiting);
        working =
            fmax(working, part != problem->sampler ? bytes_at(size->working, team)
                                                   : lean_bytes(problem, part, team) +
                                                         size->kv_bytes * sampler_sequences(problem, team));
    }
    need.least = need.lasting + lean;
    need.wanted = need.lasting + fmax(lean, working);
    return need;
}

static double recomputed_share(const Part *part, Team team, double room) {
    const Size *size = part_size(part, team.tp);
    double working = bytes_at(size->working, team), savings = working - bytes_at(size->lean, team);
    return savings > 0 ? fmin(1, fmax(0, working - room) / savings) : part->recomputed;
}

static OffloadOutcome try_offload(void *context, Offload offload) {
    const Tenant *tenant = context;
    const Workload *work = &tenant->problem->work;
    Need need = need_with(tenant, offload);
    OffloadOutcome outcome = {need.least <= tenant->memory, need.host <= tenant->host_memory};
    for (int32_t index = 0; index < MAX_PARTS; index++) {
        const Part *part = &tenant->problem->parts[index];
        Team team = tenant->lineup->teams[index];
        if (tenant->held >> index & 1 && part->task == PART_LEARNS)
            outcome.recomputed += recomputed_share(part, team, tenant->memory - need.lasting) * work->epochs *
                                  workload_tokens(work) * team.tp / team.count;
    }
    return outcome;
}

Need forecast_need(const Problem *problem, const Lineup *lineup, PartSet held, double memory,
                   double host_memory) {
    Tenant tenant = {problem, lineup, held, memory, host_memory};
    Offload least = {0}, most = {0};
    for (int32_t index = 0; index < MAX_PARTS; index++) {
        const Part *part = &problem->parts[index];
        if (!can_offload(&tenant, index))
            continue;
        *(part->task == PART_LEARNS ? &most.optimizer : &most.reference) = true;
        *(part->task == PART_LEARNS ? &least.optimizer : &least.reference) = part->must_offload;
    }
    return need_with(&tenant, offload_choose(least, most, try_offload, &tenant));
}

// Sets the memory figures, and the room that each part has to work in on its fullest device. Returns the
// parts that offload on any.
static PartSet fit(const Problem *problem, const Lineup *lineup, Forecast *result, double *rooms) {
    PartSet *held = lineup_roles(problem, lineup), sampling = 1U << problem->sampler, offloaded = 0;
    const Seat *seats = problem->cluster.seats.items;
    result->overlaps = problem->work.overlaps;
    for (size_t rank = 0; rank < problem->cluster.seats.count; rank++) {
        if (rank > 0 && held[rank] == held[rank - 1] && seats[rank].type == seats[rank - 1].type)
            continue;
        const DeviceType *type = cluster_type(&problem->cluster, (int32_t)rank);
        Need need = forecast_need(problem, lineup, held[rank], type->memory, type->host_memory);
        offloaded |= need.offloaded;
        result->bytes = fmax(result->bytes, need.least);
        if (held[rank])
            result->excess =
                fmax(result->excess, fmax(need.least - type->memory, need.host - type->host_memory));
        result->overlaps &= !(held[rank] & sampling) || held[rank] == sampling;
        for (int32_t part = 0; part < MAX_PARTS; part++)
            if (held[rank] >> part & 1)
                rooms[part] = fmin(rooms[part], type->memory - need.lasting);
    }
    free(held);
    return offloaded;
}

Leeway forecast_leeway(const Problem *problem, int32_t index, Team team, double room, bool offloads) {
    const Part *part = &problem->parts[index];
    if (part->task != PART_SAMPLES && part->gate_samples == 0)
        return (Leeway){.recomputed = recomputed_share(part, team, room), .offloads = offloads};
    DeviceKind kind = cluster_type(&problem->cluster, team.ranks[0])->kind;
    double spare = problem->grows_kv ? fmax(0, room - lean_bytes(problem, index, team)) : 0;
    return (Leeway){problem->least_kv_tokens + spare / shard_key_bytes(part->config, team.tp, kind)};
}

double forecast_step(const Problem *problem, const double *seconds, double sync, bool overlaps) {
    double sampling = seconds[problem->sampler], rest = 0;
    for (int32_t part = 0; part < MAX_PARTS; part++)
        rest += part == problem->sampler ? 0 : seconds[part];
    return (overlaps ? fmax(sampling, rest) : sampling + rest) + sync;
}

Forecast forecast(const Problem *problem, const Lineup *lineup) {
    Forecast result = {0};
    double rooms[MAX_PARTS];
    for (int32_t part = 0; part < MAX_PARTS; part++)
        rooms[part] = INFINITY;
    PartSet offloaded = fit(problem, lineup, &result, rooms);
    for (int32_t part = 0; part < MAX_PARTS; part++) {
        Team team = lineup->teams[part];
        if (team.count == 0)
            continue;
        result.leeways[part] = forecast_leeway(problem, part, team, rooms[part], offloaded >> part & 1);
        result.seconds[part] = phase_seconds(problem, part, team, result.leeways[part]);
    }
    if (needs_sync(problem, lineup))
        result.sync = sync_seconds(problem, lineup->teams[problem->policy], lineup->teams[problem->sampler]);
    result.step = forecast_step(problem, result.seconds, result.sync, result.overlaps);
    return result;
}
