#include "orchestrator/worker/groups.h"

#include <string.h>

typedef struct {
    Groups groups;
    World *world;
    Device *device;
    double time_limit;
} Opening;

// Of ranks[0], ranks[stride] and so on.
static Group *open_group(Opening *opening, const int32_t *ranks, int32_t count, int32_t stride) {
    int32_t *members = NEW(int32_t, count);
    for (int64_t i = 0; i < count; i++)
        members[i] = ranks[i * stride];
    for (size_t i = 0; i < opening->groups.open.count; i++) {
        OpenGroup known = opening->groups.open.items[i];
        if (known.count == count && memcmp(known.ranks, members, (size_t)count * sizeof *members) == 0) {
            free(members);
            return known.group;
        }
    }
    Group *group = world_group(opening->world, opening->device, members, count, opening->time_limit);
    PUSH(&opening->groups.open, (OpenGroup){members, count, group});
    return group;
}

static bool are_the_same(const Pool *a, const Pool *b) {
    return a->count == b->count && a->layout.tp == b->layout.tp &&
           memcmp(a->ranks, b->ranks, (size_t)a->count * sizeof *a->ranks) == 0;
}

static Group *open_sync(Opening *opening, const Pool *trainer, const Pool *rollout) {
    int32_t rank = opening->world->rank, count = trainer->count;
    if (are_the_same(trainer, rollout) || (pool_member(trainer, rank) < 0 && pool_member(rollout, rank) < 0))
        return NULL;
    int32_t *ranks = NEW(int32_t, trainer->count + rollout->count);
    memcpy(ranks, trainer->ranks, (size_t)count * sizeof *ranks);
    for (int32_t i = 0; i < rollout->count; i++)
        if (pool_member(trainer, rollout->ranks[i]) < 0)
            ranks[count++] = rollout->ranks[i];
    Group *group = open_group(opening, ranks, count, 1);
    free(ranks);
    return group;
}

// Every rank goes through the kinds of group in one order, so none waits for another in a circle.
Groups groups_open(World *world, Device *device, const Placement *placement, double time_limit) {
    Opening opening = {.world = world, .device = device, .time_limit = time_limit};
    Groups *groups = &opening.groups;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &placement->pools[role];
        int32_t member = pool_member(pool, world->rank), tp = pool->layout.tp;
        if (member < 0)
            continue;
        groups->shards[role] = open_group(&opening, pool->ranks + member - member % tp, tp, 1);
        if (role_is_trained(role)) {
            groups->replicas[role] = open_group(&opening, pool->ranks + member % tp, pool->layout.dp, tp);
            groups->members[role] = open_group(&opening, pool->ranks, pool->count, 1);
        }
    }
    groups->sync = open_sync(&opening, &placement->pools[ROLE_TRAINER], &placement->pools[ROLE_ROLLOUT]);
    return opening.groups;
}

void groups_close(Groups *groups) {
    for (size_t i = 0; i < groups->open.count; i++) {
        OpenGroup known = groups->open.items[i];
        known.group->ops->close(known.group);
        free(known.ranks);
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
