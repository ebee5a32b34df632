// The group of one.
#include "comm/group.h"

#include <string.h>

static void start(Group *group, const Transfer *transfers, int32_t count) {
    (void)group;
    for (int32_t i = 0; i < count; i++)
        REQUIRE(transfers[i].bytes == 0);
}

static void share(Group *group, void *all, const void *mine, size_t bytes) {
    (void)group;
    if (bytes)
        memmove(all, mine, bytes);
}

static void do_nothing(Group *group) {
    (void)group;
}

Group *group_alone(void) {
    static const GroupOps ops = {.start = start, .finish = do_nothing, .share = share, .close = do_nothing};
    static Group alone = {.ops = &ops, .member = 0, .size = 1};
    return &alone;
}
