#include "comm/counted.h"

#include "base/memory.h"

typedef struct {
    uint64_t key;
    int64_t sent_bytes;
} Recorded;

typedef struct {
    Group view;
    Group *group;
    Purpose purpose;
    int64_t sent_bytes;
    VECTOR(Recorded) recorded;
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

// Work that is repeated calls no `start`, and sends what it did when it was recorded.
static void replay(Group *view, Device *device, uint64_t key, void (*work)(void *context), void *context) {
    Counted *counted = (Counted *)view;
    int64_t before = counted->sent_bytes;
    group_replay(counted->group, device, key, work, context);
    for (size_t i = 0; i < counted->recorded.count; i++) {
        if (counted->recorded.items[i].key == key) {
            counted->sent_bytes = before + counted->recorded.items[i].sent_bytes;
            return;
        }
    }
    PUSH(&counted->recorded, (Recorded){key, counted->sent_bytes - before});
}

static void close_view(Group *view) {
    free(((Counted *)view)->recorded.items);
    free(view);
}

Group *counted_open(Group *group, Purpose purpose) {
    static const GroupOps ops = {start, finish, share, close_view, .replay = replay};
    Counted *counted = NEW(Counted, 1);
    *counted = (Counted){{&ops, group->member, group->size, group->hosts}, group, purpose};
    return &counted->view;
}

void counted_collect(Group *view, int64_t sent_bytes[PURPOSE_COUNT]) {
    Counted *counted = (Counted *)view;
    sent_bytes[counted->purpose] += counted->sent_bytes;
    counted->sent_bytes = 0;
}
