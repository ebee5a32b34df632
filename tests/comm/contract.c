#include "tests/comm/contract.h"

#include "base/convert.h"
#include "base/integers.h"
#include "base/memory.h"
#include "base/random.h"

#include <string.h>

typedef struct {
    Group *group;
    Device *device;
} Member;

// Device memory whose bytes follow from a key.
typedef struct {
    void *data;
    size_t bytes;
    uint64_t key;
} Parcel;

enum { CHUNK = 1 << 22, UNTOUCHED = 0xee };

static void write_pattern(char *chunk, uint64_t key, size_t at, size_t bytes) {
    for (size_t i = 0; i < bytes; i += sizeof(uint64_t)) {
        uint64_t word = random_at(key, at + i);
        memcpy(chunk + i, &word, sizeof word);
    }
}

static Parcel parcel_blank(Member self, uint64_t key, size_t bytes) {
    Parcel parcel = {self.device->ops->allocate(self.device, bytes + 1), bytes, key};
    REQUIRE(parcel.data);
    self.device->ops->fill(self.device, parcel.data, UNTOUCHED, bytes + 1);
    return parcel;
}

static Parcel parcel_filled(Member self, uint64_t key, size_t bytes) {
    Parcel parcel = parcel_blank(self, key, bytes);
    char *chunk = memory_resize(NULL, CHUNK, 1);
    for (size_t at = 0; at < bytes; at += CHUNK) {
        size_t size = SMALLER(bytes - at, (size_t)CHUNK);
        write_pattern(chunk, key, at, size);
        self.device->ops->upload(self.device, (char *)parcel.data + at, chunk, size);
    }
    free(chunk);
    return parcel;
}

static void parcel_verify_and_free(Member self, Parcel parcel) {
    char *expected = memory_resize(NULL, CHUNK, 1), *found = memory_resize(NULL, CHUNK, 1);
    for (size_t at = 0; at < parcel.bytes; at += CHUNK) {
        size_t size = SMALLER(parcel.bytes - at, (size_t)CHUNK);
        write_pattern(expected, parcel.key, at, size);
        self.device->ops->download(self.device, found, (char *)parcel.data + at, size);
        REQUIRE(memcmp(found, expected, size) == 0);
    }
    unsigned char beyond;
    self.device->ops->download(self.device, &beyond, (char *)parcel.data + parcel.bytes, 1);
    REQUIRE(beyond == UNTOUCHED);
    self.device->ops->release(self.device, parcel.data);
    free(expected);
    free(found);
}

static Transfer transfer_of(Parcel parcel, int32_t peer, bool is_send) {
    return (Transfer){peer, is_send, parcel.data, parcel.bytes};
}

static void start_one(Member self, Parcel parcel, int32_t peer, bool is_send) {
    Transfer transfer = transfer_of(parcel, peer, is_send);
    self.group->ops->start(self.group, &transfer, 1);
}

static void check_share(Member self, size_t bytes) {
    Group *group = self.group;
    char *mine = NEW(char, bytes + 8), *all = NEW(char, group->size *bytes);
    write_pattern(mine, (uint64_t)group->member, 0, bytes);
    group->ops->share(group, all, mine, bytes);
    for (int32_t member = 0; member < group->size; member++) {
        write_pattern(mine, (uint64_t)member, 0, bytes);
        REQUIRE(memcmp(all + member * bytes, mine, bytes) == 0);
    }
    free(mine);
    free(all);
}

// Everyone lists all sends before any receive, and shares while they are under way.
static void check_all_pairs_side_by_side(Member self) {
    static const size_t sizes[] = {3 << 20 | 5, 1, 0, 4096, 4096, 70001};
    Group *group = self.group;
    VECTOR(Parcel) parcels = {0};
    VECTOR(Transfer) transfers = {0};
    for (int is_send = 1; is_send >= 0; is_send--)
        for (int32_t peer = 0; peer < group->size; peer++)
            for (size_t i = 0; i < LENGTH(sizes) && peer != group->member; i++) {
                int32_t from = is_send ? group->member : peer, to = is_send ? peer : group->member;
                uint64_t key = random_at((uint64_t)(from * group->size + to), i);
                Parcel parcel = (is_send ? parcel_filled : parcel_blank)(self, key, sizes[i]);
                PUSH(&parcels, parcel);
                PUSH(&transfers, transfer_of(parcel, peer, is_send));
            }
    group->ops->start(group, transfers.items, (int32_t)transfers.count);
    check_share(self, 24);
    group->ops->finish(group);
    for (size_t i = 0; i < parcels.count; i++)
        parcel_verify_and_free(self, parcels.items[i]);
    free(parcels.items);
    free(transfers.items);
}

// Each member passes on, in a second exchange, what the first one brings.
static void check_exchanges_follow_each_other(Member self) {
    Group *group = self.group;
    Parcel parcel = (group->member == 0 ? parcel_filled : parcel_blank)(self, 7, 300000);
    if (group->member > 0)
        start_one(self, parcel, group->member - 1, false);
    if (group->member < group->size - 1)
        start_one(self, parcel, group->member + 1, true);
    group->ops->finish(group);
    parcel_verify_and_free(self, parcel);
}

static void check_empty_transfers_need_no_partner(Member self) {
    Group *group = self.group;
    group->ops->finish(group);
    group->ops->start(group, NULL, 0);
    if (group->member > 0)
        start_one(self, (Parcel){0}, 0, group->member % 2);
    group->ops->finish(group);
}

// With no wait on the host, each round sends what the device has just written, and the device copies
// what has just come.
static void check_order_with_the_device(Member self) {
    enum { ROUNDS = 300, COUNT = 64 };
    Group *group = self.group;
    Device *device = self.device;
    size_t bytes = COUNT * sizeof(float);
    float *sum = device->ops->allocate(device, COUNT * sizeof(float)), found[COUNT], expected = 0;
    void *out = device->ops->allocate(device, bytes), *in = device->ops->allocate(device, bytes);
    device->ops->fill(device, sum, 0, sizeof found);
    int32_t next = (group->member + 1) % group->size, last = (group->member + group->size - 1) % group->size;
    for (int round = 0; round < ROUNDS; round++) {
        unsigned char pattern[sizeof(float)];
        memset(pattern, 0x3c + round % 5, sizeof pattern);
        device->ops->fill(device, out, pattern[0], bytes);
        group->ops->start(group, (Transfer[]){{next, true, out, bytes}, {last, false, in, bytes}}, 2);
        group->ops->finish(group);
        device->ops->add_parts(device, sum, sum, in, 1, 0, COUNT);
        float term;
        memcpy(&term, pattern, sizeof term);
        expected += term;
    }
    device->ops->download(device, found, sum, sizeof found);
    for (int i = 0; i < COUNT; i++)
        REQUIRE(found[i] == expected);
    device->ops->release(device, sum);
    device->ops->release(device, out);
    device->ops->release(device, in);
}

void contract_check(Group *group, Device *device) {
    Member self = {group, device};
    check_share(self, 0);
    check_share(self, 1);
    check_share(self, 100003);
    check_empty_transfers_need_no_partner(self);
    check_all_pairs_side_by_side(self);
    check_exchanges_follow_each_other(self);
    if (group->size > 1)
        check_order_with_the_device(self);
}

void contract_check_long_transfer(Group *group, Device *device, size_t bytes) {
    Member self = {group, device};
    bool is_send = group->member == 0;
    if (!is_send && group->member != group->size - 1)
        return;
    Parcel parcel = (is_send ? parcel_filled : parcel_blank)(self, 11, bytes);
    start_one(self, parcel, is_send ? group->size - 1 : 0, is_send);
    group->ops->finish(group);
    parcel_verify_and_free(self, parcel);
}
