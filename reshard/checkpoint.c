#include "reshard/checkpoint.h"

#include "base/files.h"
#include "base/log.h"
#include "model/files/tensor_files.h"
#include "model/files/together.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define MANIFEST "manifest.json"
#define STEP_PREFIX "step-"

static const char *const SET_NAMES[CHECKPOINT_SETS] = {"master", "first_moment", "second_moment"};

static uint64_t checksum(const Shards *set, Group *group, Tally *scratch) {
    uint64_t mine = shards_hash(set, scratch), *shares = NEW(uint64_t, group->size), sum = 0;
    group->ops->share(group, shares, &mine, sizeof mine);
    for (int32_t member = 0; member < group->size; member++)
        sum += shares[member];
    free(shares);
    return sum;
}

// What follows step-N in the name, or NULL if it does not start so.
static const char *parse_name(const char *name, int64_t *step) {
    enum { MAX_DIGITS = 18 };
    if (strncmp(name, STEP_PREFIX, strlen(STEP_PREFIX)) != 0)
        return NULL;
    const char *number = name + strlen(STEP_PREFIX);
    size_t digits = strspn(number, "0123456789");
    *step = strtoll(number, NULL, 10);
    return digits >= 1 && digits <= MAX_DIGITS ? number + digits : NULL;
}

static char *step_path(const char *folder, int64_t step, const char *suffix) {
    return string_format("%s/" STEP_PREFIX "%" PRId64 "%s", folder, step, suffix);
}

// One that was set aside for a successor of the same step counts until that has arrived.
static bool is_committed(const char *folder, int64_t step, const char *suffix) {
    char *successor = step_path(folder, step, "");
    bool committed = suffix[0] == '\0' || (strcmp(suffix, REPLACED_SUFFIX) == 0 && !folder_exists(successor));
    free(successor);
    return committed;
}

static int newest_first(const void *left, const void *right) {
    const Checkpoint *a = left, *b = right;
    return (a->step < b->step) - (a->step > b->step);
}

typedef enum { COMMITTED, LEFT_OVER } Standing;

// Goes by names alone, and passes over those that no save writes. The list must be freed either way.
static bool scan(CheckpointList *list, const char *folder, Standing standing, Error *error) {
    *list = (CheckpointList){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT || error_set(error, "%s: cannot list: %s", folder, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int64_t step;
        const char *suffix = parse_name(entry->d_name, &step);
        if (!suffix ||
            (suffix[0] && strcmp(suffix, PARTIAL_SUFFIX) != 0 && strcmp(suffix, REPLACED_SUFFIX) != 0))
            continue;
        if (is_committed(folder, step, suffix) == (standing == COMMITTED))
            PUSH(list, (Checkpoint){path_join(folder, entry->d_name), step});
    }
    closedir(listing);
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, newest_first);
    return true;
}

static bool remove_leftovers(const char *folder, Error *error) {
    CheckpointList list;
    bool ok = scan(&list, folder, LEFT_OVER, error);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = path_remove(list.items[i].folder, error);
    checkpoint_list_free(&list);
    return ok;
}

// Later steps are those that a run could not resume from: they neither count nor go.
static bool remove_older(const char *folder, int64_t step, int32_t keep, Error *error) {
    CheckpointList list;
    bool ok = scan(&list, folder, COMMITTED, error);
    int32_t seen = 0;
    for (size_t i = 0; ok && i < list.count; i++) {
        if (list.items[i].step > step || ++seen <= keep)
            continue;
        // It is renamed first, so that half of it is never taken for a checkpoint.
        char *doomed = step_path(folder, list.items[i].step, PARTIAL_SUFFIX);
        ok = path_commit(list.items[i].folder, doomed, error) && path_remove(doomed, error);
        free(doomed);
    }
    checkpoint_list_free(&list);
    return ok;
}

typedef struct {
    int64_t step;
    const json_t *state;
    Shards **sets;
    Group *group;
    uint64_t checksums[CHECKPOINT_SETS];
} Save;

static bool write_manifest(const Save *save, const char *folder, Error *error) {
    json_t *checksums = json_object();
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        json_object_set_new(checksums, SET_NAMES[set], json_sprintf("%016" PRIx64, save->checksums[set]));
    json_t *manifest =
        json_pack("{s:i, s:I, s:o, s:o}", "format", CHECKPOINT_FORMAT, "step", (json_int_t)save->step,
                  "checksums", checksums, "state", save->state ? json_deep_copy(save->state) : json_object());
    bool ok = disk_write_json(folder, MANIFEST, manifest, error);
    json_decref(manifest);
    return ok;
}

static bool fill_folder(void *context, const char *folder, Error *error) {
    const Save *save = context;
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        if (!tensor_files_write(folder, SET_NAMES[set], save->sets[set], DTYPE_F32, TENSOR_FILE_BYTES,
                                save->group, error))
            return false;
    return save->group->member != 0 || write_manifest(save, folder, error);
}

bool checkpoint_save(const char *folder, int64_t step, int32_t keep, const json_t *state,
                     Shards *sets[CHECKPOINT_SETS], Group *group, Tally *scratch, Error *error) {
    REQUIRE(step >= 0 && keep >= 0 && (!state || json_is_object(state)));
    Save save = {step, state, sets, group};
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        save.checksums[set] = checksum(sets[set], group, scratch);
    bool leads = group->member == 0;
    char *path = step_path(folder, step, "");
    bool ok = together_agree(group, !leads || remove_leftovers(folder, error), error) &&
              together_write_folder(path, group, fill_folder, &save, error);
    free(path);
    Error untidy;
    if (ok && leads && keep > 0 && !remove_older(folder, step, keep, &untidy))
        log_warning("%s", untidy.message);
    return together_agree(group, ok, error);
}

static bool parse_manifest(Checkpoint *checkpoint, json_t *manifest) {
    json_int_t format, step;
    json_t *checksums, *state;
    if (json_unpack(manifest, "{s:I, s:I, s:o, s:o}", "format", &format, "step", &step, "checksums",
                    &checksums, "state", &state) != 0 ||
        format != CHECKPOINT_FORMAT || step != checkpoint->step || !json_is_object(state))
        return false;
    for (int set = 0; set < CHECKPOINT_SETS; set++) {
        const char *digits = json_string_value(json_object_get(checksums, SET_NAMES[set]));
        if (!digits || strlen(digits) != 16 || strspn(digits, "0123456789abcdef") != 16)
            return false;
        checkpoint->checksums[set] = strtoull(digits, NULL, 16);
    }
    checkpoint->state = json_incref(state);
    return true;
}

// Leaves `state` NULL if the manifest is damaged.
static bool read_manifest(Checkpoint *checkpoint, Error *error) {
    char *path = path_join(checkpoint->folder, MANIFEST);
    Error damage;
    json_t *manifest = disk_read_json(path, &damage);
    json_int_t format = json_integer_value(json_object_get(manifest, "format"));
    bool ok =
        format <= CHECKPOINT_FORMAT ||
        error_set(error, "%s: it has format %lld, and this version of Baton reads up to %d; use a newer one",
                  path, format, CHECKPOINT_FORMAT);
    if (!manifest)
        log_warning("passing over a damaged checkpoint: %s", damage.message);
    else if (ok && !parse_manifest(checkpoint, manifest))
        log_warning("passing over a damaged checkpoint: %s: its format, step, checksums or state is wrong",
                    path);
    json_decref(manifest);
    free(path);
    return ok;
}

bool checkpoint_list(CheckpointList *list, const char *folder, Error *error) {
    bool ok = scan(list, folder, COMMITTED, error);
    size_t whole = 0;
    for (size_t i = 0; i < list->count; i++) {
        Checkpoint checkpoint = list->items[i];
        ok = ok && read_manifest(&checkpoint, error);
        if (checkpoint.state)
            list->items[whole++] = checkpoint;
        else
            free(checkpoint.folder);
    }
    list->count = whole;
    if (!ok)
        checkpoint_list_free(list);
    return ok;
}

void checkpoint_list_free(CheckpointList *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].folder);
        json_decref(list->items[i].state);
    }
    free(list->items);
    *list = (CheckpointList){0};
}

static bool load_set(const Checkpoint *checkpoint, int set, Shards *into, Group *group, Tally *scratch,
                     Error *error) {
    TensorFiles files;
    bool read = tensor_files_open(&files, checkpoint->folder, SET_NAMES[set], into->table, error) &&
                tensor_files_read(&files, into, error);
    bool ok = together_agree(group, read, error) &&
              (checksum(into, group, scratch) == checkpoint->checksums[set] ||
               error_set(error, "%s/%s%s.safetensors: damaged: the values do not match their checksum",
                         checkpoint->folder, SET_NAMES[set], files.count > 1 ? "-*" : ""));
    tensor_files_close(&files);
    return ok;
}

bool checkpoint_load(const Checkpoint *checkpoint, Shards *sets[CHECKPOINT_SETS], Group *group,
                     Tally *scratch, Error *error) {
    for (int set = 0; set < CHECKPOINT_SETS; set++)
        if (!load_set(checkpoint, set, sets[set], group, scratch, error))
            return false;
    return true;
}
