#include "orchestrator/worker/sync.h"

#include "base/trace.h"
#include "reshard/executor.h"

TransferPlan *plan_between_pools(PoolPair pair, const ParamTable *table, Dtype dtype, size_t bucket_bytes) {
    int32_t *givers = NEW(int32_t, pair.from.count), *takers = NEW(int32_t, pair.to.count);
    int32_t *hosts = NEW(int32_t, pair.count);
    for (int32_t member = 0; member < pair.count; member++) {
        int32_t gives = pool_member(&pair.from, pair.ranks[member]),
                takes = pool_member(&pair.to, pair.ranks[member]);
        if (gives >= 0)
            givers[gives] = member;
        if (takes >= 0)
            takers[takes] = member;
        hosts[member] = pair.hosts[pair.ranks[member]];
    }
    Placed from = {pair.from.mesh, givers, dtype}, to = {pair.to.mesh, takers, dtype};
    TransferPlan *plan = plan_create(table, from, to, (Topology){pair.count, hosts}, bucket_bytes);
    free(hosts);
    free(takers);
    free(givers);
    return plan;
}

void sync_plan(Worker *worker, const int32_t *hosts) {
    const Group *group = worker->groups.sync;
    if (!group)
        return;
    const Pool *pools = worker->placement->pools;
    PoolPair pair = {pools[ROLE_TRAINER], pools[ROLE_ROLLOUT], groups_ranks(&worker->groups, group),
                     group->size, hosts};
    pair.from.mesh.partitioned = worker->job->lora.rank == 0 && worker_gathers(worker, ROLE_TRAINER);
    worker->sync = plan_between_pools(pair, model_source_trained(&worker->assets->source),
                                      worker->device->operand, worker_sync_bucket_bytes(worker));
}

static const Shards *weights_of(const Worker *worker, Role role) {
    return worker_holds(worker, role) ? worker_trained(worker, role) : NULL;
}

PlanTotals sync_weights(const Worker *worker) {
    if (!worker->sync)
        return (PlanTotals){0};
    TraceSpan span = trace_begin(TRACK_TRANSFER, "weights");
    reshard(worker->sync, weights_of(worker, ROLE_TRAINER), weights_of(worker, ROLE_ROLLOUT), worker->device,
            worker->groups.sync, worker_scratch(worker), worker->job->sync.verify);
    worker->device->ops->wait(worker->device);
    PlanTotals totals = plan_totals(worker->sync);
    trace_end(span, totals.sent_bytes);
    return totals;
}
