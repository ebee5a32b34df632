#include "reshard/checkpoint/part.h"

#include "model/files/together.h"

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
    uint64_t mine = shards_hash(part->sets[set], part->tally), *shares = NEW(uint64_t, group->size), sum = 0;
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
    bool ok = together_agree(part->group, read, error) &&
              check_sum(summed_hash(part, set), &files, record, set, error);
    tensor_files_close(&files);
    return ok;
}

bool part_load(const TrainedPart *part, const char *folder, const PartRecord *record, Error *error) {
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        if (!load_set(part, set, folder, record, error))
            return false;
    *part->updates = record->updates;
    return true;
}

// One process plays each member of a layout in turn.
static bool copy_slices(const PartCopy *copy, const TensorFiles *files, Device *cpu, bool *is_damaged,
                        Error *error) {
    int32_t slices = (int32_t)CEIL_DIV(copy->table->elements * (int64_t)sizeof(float), copy->slice_bytes);
    uint64_t sum = 0;
    bool ok = true;
    for (int32_t i = 0; ok && i < slices; i++) {
        Shards slice = shards_create(cpu, copy->table, (Layout){1, slices, true}, i, DTYPE_F32);
        char *memory = shards_place_on_host(&slice);
        *is_damaged = !tensor_files_read(files, &slice, error);
        ok = !*is_damaged && tensor_files_write_share(copy->to_folder, copy->stem, &slice, copy->dtype,
                                                      TENSOR_FILE_BYTES, (OnProgress){0}, error);
        sum += shards_hash(&slice, &(Tally){0});
        free(memory);
        shards_free(&slice);
    }
    if (ok)
        *is_damaged = !check_sum(sum, files, copy->record, CHECKPOINT_MASTER, error);
    return ok && !*is_damaged;
}

bool part_copy_master(const PartCopy *copy, bool *is_damaged, Error *error) {
    TensorFiles files;
    *is_damaged = !open_set(&files, copy->folder, copy->record, CHECKPOINT_MASTER, copy->table, error);
    if (*is_damaged)
        return false;
    Device *cpu = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, error);
    bool ok = cpu && copy_slices(copy, &files, cpu, is_damaged, error);
    if (cpu)
        cpu->ops->close(cpu);
    tensor_files_close(&files);
    return ok;
}
