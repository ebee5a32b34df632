#include "orchestrator/worker/sync.h"

#include "base/trace.h"
#include "reshard/executor.h"

static size_t bucket_bytes(const Roles *roles) {
    return (size_t)roles->job->sync.bucket_mb << 20;
}

size_t sync_scratch_bytes(const Roles *roles) {
    return roles->groups.sync ? reshard_scratch_bytes(bucket_bytes(roles)) : 0;
}

void sync_plan(Roles *roles, const int32_t *hosts) {
    const Group *group = roles->groups.sync;
    if (!group)
        return;
    const Pool *trainer = &roles->placement->pools[ROLE_TRAINER],
               *rollout = &roles->placement->pools[ROLE_ROLLOUT];
    const int32_t *ranks = groups_ranks(&roles->groups, group);
    int32_t *from = NEW(int32_t, trainer->count), *to = NEW(int32_t, rollout->count);
    int32_t *member_hosts = NEW(int32_t, group->size);
    for (int32_t member = 0; member < group->size; member++) {
        int32_t trains = pool_member(trainer, ranks[member]), samples = pool_member(rollout, ranks[member]);
        if (trains >= 0)
            from[trains] = member;
        if (samples >= 0)
            to[samples] = member;
        member_hosts[member] = hosts[ranks[member]];
    }
    Dtype dtype = roles->device->operand;
    roles->sync = plan_create(model_source_trained(&roles->assets->source),
                              (Placed){trainer->mesh, from, dtype}, (Placed){rollout->mesh, to, dtype},
                              (Topology){group->size, member_hosts}, bucket_bytes(roles));
    free(member_hosts);
    free(to);
    free(from);
}

static const Shards *weights_of(const Roles *roles, Role role) {
    return roles_holds(roles, role) ? model_trained(&roles->models[role]) : NULL;
}

PlanTotals sync_weights(const Roles *roles) {
    if (!roles->sync)
        return (PlanTotals){0};
    TraceSpan span = trace_begin(TRACK_TRANSFER, "weights");
    reshard(roles->sync, weights_of(roles, ROLE_TRAINER), weights_of(roles, ROLE_ROLLOUT), roles->device,
            roles->groups.sync, roles_scratch(roles), roles->job->sync.verify);
    roles->device->ops->wait(roles->device);
    PlanTotals totals = plan_totals(roles->sync);
    trace_end(span, totals.sent_bytes);
    return totals;
}
