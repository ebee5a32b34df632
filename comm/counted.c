#include "comm/counted.h"

#include "base/memory.h"

typedef struct {
    Group view;
    Group *group;
    Purpose purpose;
    int64_t sent_bytes;
} Counted;

static void start(Group *view, const Transfer *transfers, int32_t count) {
    Counted *counted = (Counted *)view;
    for (int32_t i = 0; i < count; i++)
        counted->sent_bytes += transfers[i].is_send ? (int64_t)transfers[i].bytes : 0;
    counted->group->ops->start(counted->group, transfers, count);
}

static void finish(Group *view) {
    Group *group = ((Counted *)view)->group;
    group->ops->finish(group);
}

static void share(Group *view, void *all, const void *mine, size_t bytes) {
    Group *group = ((Counted *)view)->group;
    group->ops->share(group, all, mine, bytes);
}

static void close_view(Group *view) {
    free(view);
}

Group *counted_open(Group *group, Purpose purpose) {
    static const GroupOps ops = {start, finish, share, close_view};
    Counted *counted = NEW(Counted, 1);
    *counted = (Counted){{&ops, group->member, group->size}, group, purpose};
    return &counted->view;
}

void counted_collect(Group *view, int64_t sent_bytes[PURPOSE_COUNT]) {
    Counted *counted = (Counted *)view;
    sent_bytes[counted->purpose] += counted->sent_bytes;
    counted->sent_bytes = 0;
}
