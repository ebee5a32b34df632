#include "tests/support/thread_group.h"

#include "base/memory.h"

#include <pthread.h>
#include <string.h>

typedef enum { RUNNING, FINISHING, SHARING, GONE } Activity;

typedef struct {
    Transfer transfer;
    int64_t exchange; // which call of `start` listed it
} Pending;

typedef struct Meeting Meeting;

typedef struct {
    Group group;
    Meeting *meeting;
    pthread_t thread;
    Activity activity;
    VECTOR(Pending) pending; // in the order of listing
    int64_t exchanges;
    struct {
        char *all;
        const void *mine;
        size_t bytes;
    } share;
} Member;

struct Meeting {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Member *members;
    int32_t size;
    void (*run)(Group *group, void *context);
    void *context;
};

// The next transfer with `peer` in the member's oldest unfinished exchange, if it may move now.
static Pending *next_transfer(Member *member, int32_t peer, bool is_send) {
    if (member->activity != FINISHING)
        return NULL;
    Pending *items = member->pending.items;
    for (size_t i = 0; i < member->pending.count && items[i].exchange == items[0].exchange; i++)
        if (items[i].transfer.peer == peer && items[i].transfer.is_send == is_send)
            return &items[i];
    return NULL;
}

static void retire(Member *member, Pending *done) {
    Pending *end = member->pending.items + --member->pending.count;
    memmove(done, done + 1, (size_t)(end - done) * sizeof *done);
    if (member->pending.count == 0)
        member->activity = RUNNING;
}

static bool move_one(Member *from, Member *to) {
    Pending *send = next_transfer(from, to->group.member, true);
    Pending *receive = next_transfer(to, from->group.member, false);
    if (!send || !receive)
        return false;
    if (send->transfer.bytes != receive->transfer.bytes)
        fatal("member %d sends %zu bytes where member %d expects %zu", from->group.member,
              send->transfer.bytes, to->group.member, receive->transfer.bytes);
    memcpy(receive->transfer.data, send->transfer.data, send->transfer.bytes);
    retire(from, send);
    retire(to, receive);
    return true;
}

static void move_all(Meeting *meeting) {
    for (bool moved = true; moved;) {
        moved = false;
        for (int32_t from = 0; from < meeting->size; from++)
            for (int32_t to = 0; to < meeting->size; to++)
                moved |= move_one(&meeting->members[from], &meeting->members[to]);
    }
}

static void share_all(Meeting *meeting) {
    Member *members = meeting->members;
    size_t bytes = members[0].share.bytes;
    for (int32_t i = 0; i < meeting->size; i++)
        if (members[i].share.bytes != bytes)
            fatal("member %d shares %zu bytes, and member 0 shares %zu", i, members[i].share.bytes, bytes);
    for (int32_t to = 0; to < meeting->size; to++) {
        for (int32_t from = 0; bytes && from < meeting->size; from++)
            memmove(members[to].share.all + from * bytes, members[from].share.mine, bytes);
        members[to].activity = RUNNING;
    }
}

static int32_t count_doing(const Meeting *meeting, Activity activity) {
    int32_t count = 0;
    for (int32_t i = 0; i < meeting->size; i++)
        count += meeting->members[i].activity == activity;
    return count;
}

static void report_deadlock(const Meeting *meeting) {
    for (int32_t i = 0; i < meeting->size; i++) {
        if (meeting->members[i].activity != FINISHING)
            continue;
        Transfer stuck = meeting->members[i].pending.items[0].transfer;
        fatal("deadlock: member %d waits to %s member %d", i, stuck.is_send ? "send to" : "receive from",
              stuck.peer);
    }
    fatal("deadlock: some members wait in `share` for others that have returned");
}

// Whoever stops running does all the work that this makes possible, so a deadlock shows at once.
static void enter(Member *member, Activity activity) {
    Meeting *meeting = member->meeting;
    pthread_mutex_lock(&meeting->lock);
    member->activity = activity;
    move_all(meeting);
    if (count_doing(meeting, SHARING) == meeting->size)
        share_all(meeting);
    if (count_doing(meeting, RUNNING) == 0 && count_doing(meeting, GONE) < meeting->size)
        report_deadlock(meeting);
    pthread_cond_broadcast(&meeting->changed);
    while (member->activity == FINISHING || member->activity == SHARING)
        pthread_cond_wait(&meeting->changed, &meeting->lock);
    pthread_mutex_unlock(&meeting->lock);
}

static void start(Group *group, const Transfer *transfers, int32_t count) {
    Member *member = (Member *)group;
    for (int32_t i = 0; i < count; i++) {
        if (transfers[i].bytes == 0)
            continue;
        int32_t peer = transfers[i].peer;
        REQUIRE(peer >= 0 && peer < group->size && peer != group->member);
        PUSH(&member->pending, (Pending){transfers[i], member->exchanges});
    }
    member->exchanges++;
}

static void finish(Group *group) {
    Member *member = (Member *)group;
    if (member->pending.count)
        enter(member, FINISHING);
}

static void share(Group *group, void *all, const void *mine, size_t bytes) {
    Member *member = (Member *)group;
    member->share.all = all;
    member->share.mine = mine;
    member->share.bytes = bytes;
    enter(member, SHARING);
}

static void close_member(Group *group) {
    if (((Member *)group)->pending.count)
        fatal("member %d left transfers unfinished", group->member);
}

static void *run_member(void *argument) {
    Member *member = argument;
    member->meeting->run(&member->group, member->meeting->context);
    close_member(&member->group);
    enter(member, GONE);
    return NULL;
}

void thread_group_run(int32_t size, void (*member)(Group *group, void *context), void *context) {
    static const GroupOps ops = {start, finish, share, close_member};
    Member *members = NEW(Member, size);
    Meeting meeting = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, members, size, member, context};
    for (int32_t i = 0; i < size; i++)
        members[i] = (Member){.group = {&ops, i, size}, .meeting = &meeting};
    for (int32_t i = 0; i < size; i++)
        REQUIRE(pthread_create(&members[i].thread, NULL, run_member, &members[i]) == 0);
    for (int32_t i = 0; i < size; i++)
        pthread_join(members[i].thread, NULL);
    for (int32_t i = 0; i < size; i++)
        free(members[i].pending.items);
    free(members);
}
