#include "orchestrator/shared_hashes.h"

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
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (stamps[first + i] && reader_of(stamps, entries, stamps[first + i]) == first + i)
            ok = hashed_file_hash(files->items[i], error);
        mine[i] = files->items[i]->hash;
    }
    ok = world_agree(world, ok, error);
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
