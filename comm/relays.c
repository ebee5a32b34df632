#include "comm/relays.h"

#include "base/integers.h"

static bool share_a_host(const Group *group, int32_t a, int32_t b) {
    return !group->hosts || group->hosts[a] == group->hosts[b];
}

static bool is_first_on_its_host(const Group *group, int32_t member) {
    for (int32_t earlier = 0; earlier < member; earlier++)
        if (share_a_host(group, earlier, member))
            return false;
    return true;
}

// Fills in each owner's relay on the host of `member`, and returns how many members that host has.
static int32_t choose_relays(const Group *group, int32_t member, int32_t *relays) {
    int32_t *here = NEW(int32_t, group->size), count = 0;
    for (int32_t other = 0; other < group->size; other++)
        if (share_a_host(group, other, member))
            here[count++] = other;
    int64_t dealt = 0;
    for (int32_t owner = 0; owner < group->size; owner++)
        relays[owner] =
            share_a_host(group, owner, member) ? owner : here[dealt++ * count / (group->size - count)];
    free(here);
    return count;
}

static void add_own_host(Relays *self, const int32_t *relays) {
    int32_t member = self->group->member;
    for (int32_t owner = 0; owner < self->group->size; owner++) {
        if (owner == 0 || relays[owner] != relays[owner - 1])
            PUSH(&self->runs, (RelayRun){relays[owner], owner, owner});
        self->runs.items[self->runs.count - 1].end++;
        if (owner != member && relays[owner] == owner)
            PUSH(&self->neighbours, owner);
        if (owner != member && relays[owner] == member)
            PUSH(&self->far_owners, owner);
    }
}

Relays relays_create(Group *group) {
    Relays self = {group};
    int32_t *relays = NEW(int32_t, group->size);
    for (int32_t first = 0; first < group->size; first++) {
        if (!is_first_on_its_host(group, first))
            continue;
        int32_t count = choose_relays(group, first, relays);
        self.most_near_parts = LARGER(self.most_near_parts, (count - 1) * CEIL_DIV(group->size, count));
        if (share_a_host(group, first, group->member))
            add_own_host(&self, relays);
        else
            PUSH(&self.far_relays, relays[group->member]);
    }
    free(relays);
    return self;
}

void relays_free(Relays *relays) {
    free(relays->runs.items);
    free(relays->neighbours.items);
    free(relays->far_owners.items);
    free(relays->far_relays.items);
    *relays = (Relays){0};
}
