#include "orchestrator/worker/groups.h"

#include "base/integers.h"

#include <string.h>

typedef struct {
    Groups groups;
    int32_t rank;
    World *world; // NULL for a dry run
    Device *device;
    const int32_t *hosts;
    double time_limit;
} Opening;

static void close_stand_in(Group *group) {
    free(group);
}

static Group *new_group(const Opening *opening, const int32_t *ranks, int32_t count) {
    if (opening->world)
        return world_group(opening->world, opening->device, ranks, count, opening->time_limit);
    static const GroupOps ops = {.close = close_stand_in};
    Group stand_in = {&ops, .size = count};
    while (stand_in.member + 1 < count && ranks[stand_in.member] != opening->rank)
        stand_in.member++;
    return CLONE(Group, &stand_in, 1);
}

// Of ranks[0], ranks[stride] and so on.
static Group *open_group(Opening *opening, const int32_t *ranks, int32_t count, int32_t stride,
                         bool carries_tensors) {
    int32_t *members = NEW(int32_t, count);
    for (int64_t i = 0; i < count; i++)
        members[i] = ranks[i * stride];
    for (size_t i = 0; i < opening->groups.open.count; i++) {
        OpenGroup *known = &opening->groups.open.items[i];
        if (known->count == count && memcmp(known->ranks, members, (size_t)count * sizeof *members) == 0) {
            free(members);
            known->carries_tensors |= carries_tensors;
            return known->group;
        }
    }
    Group *group = new_group(opening, members, count);
    int32_t *hosts = opening->hosts && count > 1 ? NEW(int32_t, count) : NULL;
    for (int32_t i = 0; hosts && i < count; i++)
        hosts[i] = opening->hosts[members[i]];
    if (hosts) // the group of one is shared
        group->hosts = hosts;
    PUSH(&opening->groups.open, (OpenGroup){members, count, hosts, group, carries_tensors});
    return group;
}

static Group *count_as(Groups *groups, Group *group, Purpose purpose) {
    Group *view = counted_open(group, purpose);
    PUSH(&groups->counted, view);
    return view;
}

static Group *open_sync(Opening *opening, const Pool *trainer, const Pool *rollout) {
    int32_t rank = opening->rank, count = trainer->count;
    if (pools_equal(trainer, rollout) || (pool_member(trainer, rank) < 0 && pool_member(rollout, rank) < 0))
        return NULL;
    int32_t end = 0, *ranks = NEW(int32_t, trainer->count + rollout->count);
    for (int32_t i = 0; i < trainer->count; i++)
        end = LARGER(end, (ranks[i] = trainer->ranks[i]) + 1);
    bool *trains = NEW(bool, end); // the planner's search comes here often, with thousands of ranks
    for (int32_t i = 0; i < trainer->count; i++)
        trains[ranks[i]] = true;
    for (int32_t i = 0; i < rollout->count; i++)
        if (rollout->ranks[i] >= end || !trains[rollout->ranks[i]])
            ranks[count++] = rollout->ranks[i];
    Group *group = open_group(opening, ranks, count, 1, true);
    free(trains);
    free(ranks);
    return group;
}

static Group *open_team(Opening *opening, const Pool *pool, int32_t member) {
    int32_t cp = mesh_cp(pool->mesh), first = mesh_coordinate(pool->mesh, member, AXIS_DP) / cp * cp;
    if (cp == 1)
        return NULL;
    return open_group(opening, pool->ranks + mesh_peer(pool->mesh, member, AXIS_DP, first), cp,
                      mesh_stride(pool->mesh, AXIS_DP), true);
}

// Every rank goes through the kinds of group in one order, so none waits for another in a circle.
static Groups open_all(Opening opening, const Placement *placement) {
    Groups *groups = &opening.groups;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &placement->pools[role];
        int32_t member = pool_member(pool, opening.rank);
        if (member < 0)
            continue;
        for (MeshAxis axis = AXIS_TP; axis < MESH_AXES; axis++)
            if (axis != AXIS_DP || role_is_trained(role) || pool->mesh.partitioned)
                groups->along[role][axis] =
                    open_group(&opening, pool->ranks + mesh_peer(pool->mesh, member, axis, 0),
                               mesh_size(pool->mesh, axis), mesh_stride(pool->mesh, axis), true);
        groups->along[role][AXIS_TP] = count_as(groups, groups->along[role][AXIS_TP], PURPOSE_TP);
        if (!role_is_trained(role))
            continue;
        groups->members[role] = open_group(&opening, pool->ranks, pool->count, 1, false);
        groups->gradient[role] = count_as(groups, groups->along[role][AXIS_DP], PURPOSE_GRADIENT);
        groups->team[role] = open_team(&opening, pool, member);
    }
    groups->sync = open_sync(&opening, &placement->pools[ROLE_TRAINER], &placement->pools[ROLE_ROLLOUT]);
    return opening.groups;
}

Groups groups_open(World *world, Device *device, const Placement *placement, const int32_t *hosts,
                   double time_limit) {
    return open_all((Opening){.rank = world->rank, world, device, hosts, time_limit}, placement);
}

Groups groups_for_dry_run(const Placement *placement, int32_t rank) {
    return open_all((Opening){.rank = rank}, placement);
}

void groups_connect(const Groups *groups, Traffic traffic) {
    for (size_t i = 0; i < groups->open.count; i++)
        if (groups->open.items[i].carries_tensors)
            group_connect(groups->open.items[i].group, traffic);
}

size_t groups_nccl_bytes(const Groups *groups, const int32_t *hosts, int32_t rank) {
    size_t bytes = 0;
    for (size_t i = 0; i < groups->open.count; i++) {
        OpenGroup open = groups->open.items[i];
        int32_t here = 0;
        for (int32_t member = 0; member < open.count; member++)
            here += hosts[open.ranks[member]] == hosts[rank];
        bytes += open.carries_tensors ? nccl_bytes(open.count, here) : 0;
    }
    return bytes;
}

void groups_collect_sent(const Groups *groups, int64_t sent_bytes[PURPOSE_COUNT]) {
    for (size_t i = 0; i < groups->counted.count; i++)
        counted_collect(groups->counted.items[i], sent_bytes);
}

void groups_close(Groups *groups) {
    for (size_t i = 0; i < groups->counted.count; i++)
        groups->counted.items[i]->ops->close(groups->counted.items[i]);
    free(groups->counted.items);
    for (size_t i = 0; i < groups->open.count; i++) {
        OpenGroup known = groups->open.items[i];
        known.group->ops->close(known.group);
        free(known.ranks);
        free(known.hosts);
    }
    free(groups->open.items);
    *groups = (Groups){0};
}

const int32_t *groups_ranks(const Groups *groups, const Group *group) {
    size_t at = 0;
    while (groups->open.items[at].group != group)
        REQUIRE(++at < groups->open.count);
    return groups->open.items[at].ranks;
}
