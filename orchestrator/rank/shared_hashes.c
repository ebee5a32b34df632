#include "orchestrator/rank/shared_hashes.h"

#include "orchestrator/supervisor/sentinel.h"

#include <pthread.h>
#include <time.h>

// Tables have a row of `count` files for each rank. A stamp of 0 is a missing file.

static bool has_copies(const uint64_t *stamps, size_t entries, size_t count, size_t file) {
    uint64_t seen = 0;
    for (size_t at = file; at < entries; at += count) {
        if (stamps[at] && seen && stamps[at] != seen)
            return true;
        seen = stamps[at] ? stamps[at] : seen;
    }
    return false;
}

// Of the entries with this stamp, the one whose rank reads the file. Neighbouring files get different ones.
static size_t reader_of(const uint64_t *stamps, size_t entries, uint64_t stamp) {
    VECTOR(size_t) holders = {0};
    for (size_t at = 0; at < entries; at++)
        if (stamps[at] == stamp)
            PUSH(&holders, at);
    REQUIRE(holders.count > 0);
    size_t reader = holders.items[holders.items[0] % holders.count];
    free(holders.items);
    return reader;
}

typedef struct {
    HashedFiles files;
    bool ok;
    Error *error;
} Reading;

static void *read_files(void *context) {
    Reading *reading = context;
    for (size_t i = 0; reading->ok && i < reading->files.count; i++)
        reading->ok = hashed_file_hash(reading->files.items[i], reading->error);
    return NULL;
}

static bool ends_soon(pthread_t thread) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

// A thread reads, while the ranks tell each other how far they are: those that only wait have deadlines too.
static void read_together(World *world, Reading *reading) {
    const int64_t done = -1;
    pthread_t thread;
    if (pthread_create(&thread, NULL, read_files, reading) != 0)
        fatal("cannot start a thread");
    int64_t *all = NEW(int64_t, world->size), mine = 0, earlier = 0;
    for (bool is_busy = true; is_busy;) {
        mine = mine == done || ends_soon(thread) ? done : hashing_progress;
        world_share(world, all, &mine, sizeof mine);
        int64_t sum = 0;
        is_busy = false;
        for (int32_t rank = 0; rank < world->size; rank++) {
            sum += all[rank];
            is_busy |= all[rank] != done;
        }
        if (is_busy && sum != earlier)
            sentinel_note_progress();
        earlier = sum;
    }
    free(all);
}

bool shared_hashes(World *world, const HashedFiles *files, HashScope scope, Error *error) {
    size_t count = files->count, entries = count * (size_t)world->size, first = count * (size_t)world->rank;
    uint64_t *mine = NEW(uint64_t, count), *stamps = NEW(uint64_t, entries), *hashes = NEW(uint64_t, entries);
    for (size_t i = 0; i < count; i++)
        mine[i] = files->items[i]->stamp;
    world_share(world, stamps, mine, count * sizeof *mine);
    for (size_t i = 0; scope == HASH_COPIES && i < count; i++)
        if (!has_copies(stamps, entries, count, i))
            for (size_t at = i; at < entries; at += count)
                stamps[at] = 0;
    Reading reading = {.ok = true, .error = error};
    for (size_t i = 0; i < count; i++)
        if (stamps[first + i] && reader_of(stamps, entries, stamps[first + i]) == first + i)
            PUSH(&reading.files, files->items[i]);
    read_together(world, &reading);
    free(reading.files.items);
    bool ok = world_agree(world, reading.ok, error);
    for (size_t i = 0; i < count; i++)
        mine[i] = files->items[i]->hash;
    world_share(world, hashes, mine, count * sizeof *mine);
    for (size_t i = 0; ok && i < count; i++) {
        files->items[i]->has_hash = stamps[first + i] != 0;
        if (files->items[i]->has_hash)
            files->items[i]->hash = hashes[reader_of(stamps, entries, stamps[first + i])];
    }
    free(hashes);
    free(stamps);
    free(mine);
    return ok;
}
