#include "reshard/checkpoint/part.h"

#include "base/files.h"

// Waits for all members. If any is not `ok`, all get false and the error of the first such member.
static bool all_agree(Group *group, bool ok, Error *error) {
    Error mine = ok ? (Error){0} : *error, *all = NEW(Error, group->size);
    group->ops->share(group, all, &mine, sizeof mine);
    int32_t first = 0;
    while (first < group->size && !all[first].message[0])
        first++;
    if (first < group->size)
        *error = all[first];
    free(all);
    return first == group->size;
}

static bool open_set(TensorFiles *files, const char *folder, const PartRecord *record, int set,
                     const ParamTable *table, Error *error) {
    char *stem = part_stem(record->name, set);
    bool ok = tensor_files_open(files, folder, stem, table, error);
    free(stem);
    return ok;
}

static bool check_sum(uint64_t sum, const TensorFiles *files, const PartRecord *record, int set,
                      Error *error) {
    return sum == record->checksums[set] ||
           error_set(error, "%s%s: damaged: the values do not match their checksum", files->files[0].path,
                     files->count > 1 ? " or another file of its set" : "");
}

static uint64_t summed_hash(const TrainedPart *part, int set) {
    Group *group = part->group;
    uint64_t mine = shards_hash(part->sets[set], part->stats), *shares = NEW(uint64_t, group->size), sum = 0;
    group->ops->share(group, shares, &mine, sizeof mine);
    for (int32_t member = 0; member < group->size; member++)
        sum += shares[member];
    free(shares);
    return sum;
}

static bool load_set(const TrainedPart *part, int set, const char *folder, const PartRecord *record,
                     Error *error) {
    TensorFiles files;
    bool read = open_set(&files, folder, record, set, part->sets[set]->table, error) &&
                tensor_files_read(&files, part->sets[set], error);
    bool ok =
        all_agree(part->group, read, error) && check_sum(summed_hash(part, set), &files, record, set, error);
    tensor_files_close(&files);
    return ok;
}

bool part_load(const TrainedPart *part, const char *folder, const PartRecord *record, Error *error) {
    folder_refresh(folder);
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        if (!load_set(part, set, folder, record, error))
            return false;
    *part->updates = record->updates;
    return true;
}

typedef struct {
    TensorFiles files;
    const ParamTable *table;
    Device *cpu;
    TensorStats stats;
    bool is_unreadable;
} Copy;

static const float *checked_rows(void *context, int32_t param, Box rows, float *room, Error *error) {
    Copy *copy = context;
    copy->is_unreadable = !tensor_files_read_box(&copy->files, copy->table, param, rows, room, error);
    if (copy->is_unreadable)
        return NULL;
    copy->cpu->ops->stats_hash(copy->cpu, &copy->stats, room, box_region(rows, &copy->table->params[param]));
    return room;
}

bool part_copy_master(const char *folder, const PartRecord *record, const TensorSet *to, bool *is_damaged,
                      Error *error) {
    Copy copy = {.table = to->table};
    *is_damaged = !open_set(&copy.files, folder, record, CHECKPOINT_MASTER, to->table, error);
    if (*is_damaged)
        return false;
    copy.cpu = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, error);
    bool written = copy.cpu && tensor_set_write(to, ONLY_OWNER, (RowSource){checked_rows, &copy}, error);
    *is_damaged = written ? !check_sum(copy.stats.hash, &copy.files, record, CHECKPOINT_MASTER, error)
                          : copy.is_unreadable;
    if (copy.cpu)
        copy.cpu->ops->close(copy.cpu);
    tensor_files_close(&copy.files);
    return written && !*is_damaged;
}
