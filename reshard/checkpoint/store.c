#include "reshard/checkpoint/store.h"

#include "base/files.h"
#include "base/log.h"

#include <inttypes.h>
#include <string.h>

#define STEP_PREFIX "step-"
#define DAMAGED_SUFFIX ".damaged"

static char *step_path(const char *store, int64_t step, const char *suffix) {
    return string_format("%s/" STEP_PREFIX "%" PRId64 "%s", store, step, suffix);
}

char *checkpoint_store_partial(const char *store, int64_t step) {
    return step_path(store, step, PARTIAL_SUFFIX);
}

// One that has made way for a successor of the same step counts until that has arrived.
static bool is_committed(const char *store, int64_t step, const char *suffix) {
    char *successor = step_path(store, step, "");
    bool committed = suffix[0] == '\0' || (strcmp(suffix, REPLACED_SUFFIX) == 0 && !folder_exists(successor));
    free(successor);
    return committed;
}

static int newest_first(const void *left, const void *right) {
    const StoredCheckpoint *a = left, *b = right;
    return (a->step < b->step) - (a->step > b->step);
}

typedef enum { COMMITTED, LEFT_OVER } Standing;

// Passes over names that no save writes.
static bool scan(StoredCheckpointList *list, const char *store, Standing standing, Error *error) {
    *list = (StoredCheckpointList){0};
    Words names;
    if (!folder_list(&names, store, STEP_PREFIX "+([0-9])?(" PARTIAL_SUFFIX "|" REPLACED_SUFFIX ")", error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        char *suffix;
        int64_t step = strtoll(names.items[i] + strlen(STEP_PREFIX), &suffix, 10);
        if (step < INT64_MAX && is_committed(store, step, suffix) == (standing == COMMITTED))
            PUSH(list, (StoredCheckpoint){path_join(store, names.items[i]), step});
    }
    words_free(&names);
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, newest_first);
    return true;
}

bool checkpoint_store_list(StoredCheckpointList *list, const char *store, Error *error) {
    return scan(list, store, COMMITTED, error);
}

void checkpoint_store_list_free(StoredCheckpointList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].folder);
    free(list->items);
    *list = (StoredCheckpointList){0};
}

ManifestVerdict checkpoint_store_read(Manifest *manifest, const StoredCheckpoint *checkpoint, Error *error) {
    ManifestVerdict verdict = manifest_read(manifest, checkpoint->folder, error);
    if (verdict != MANIFEST_WHOLE || manifest->step == checkpoint->step)
        return verdict;
    error_format(error, "%s/" MANIFEST_FILE ": it is of step %" PRId64 ", which is not its folder's name",
                 checkpoint->folder, manifest->step);
    manifest_free(manifest);
    return MANIFEST_DAMAGED;
}

// One that will not go holds nothing up: NFS keeps a folder for as long as a file of it is open.
static bool remove_leftovers(const char *store, Error *error) {
    StoredCheckpointList list;
    bool ok = scan(&list, store, LEFT_OVER, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        Error refusal;
        if (!path_remove(list.items[i].folder, &refusal))
            log_warning("%s", refusal.message);
    }
    checkpoint_store_list_free(&list);
    return ok;
}

bool checkpoint_store_begin(const char *store, int64_t step, Error *error) {
    char *partial = checkpoint_store_partial(store, step);
    bool ok = remove_leftovers(store, error) && path_remove(partial, error) && folder_create(partial, error);
    free(partial);
    return ok;
}

bool checkpoint_store_commit(const char *store, const Manifest *manifest, Error *error) {
    char *partial = checkpoint_store_partial(store, manifest->step),
         *folder = step_path(store, manifest->step, "");
    bool ok = manifest_write(manifest, partial, error) && folder_replace(partial, folder, error);
    free(folder);
    free(partial);
    return ok;
}

bool checkpoint_store_prune(const char *store, int64_t step, int32_t keep, Error *error) {
    REQUIRE(keep >= 1);
    StoredCheckpointList list = {0};
    bool ok = remove_leftovers(store, error) && checkpoint_store_list(&list, store, error);
    int32_t seen = 0;
    for (size_t i = 0; ok && i < list.count; i++) {
        if (list.items[i].step > step || ++seen <= keep)
            continue;
        // It is renamed first, so that half of it is never taken for a checkpoint.
        char *doomed = checkpoint_store_partial(store, list.items[i].step);
        ok = path_commit(list.items[i].folder, doomed, error);
        free(doomed);
    }
    checkpoint_store_list_free(&list);
    return ok && remove_leftovers(store, error);
}

bool checkpoint_store_set_aside(const char *store, int64_t step, Error *error) {
    StoredCheckpointList list = {0};
    bool ok = remove_leftovers(store, error) && checkpoint_store_list(&list, store, error);
    for (size_t i = 0; ok && i < list.count && list.items[i].step > step; i++) {
        char *aside = step_path(store, list.items[i].step, DAMAGED_SUFFIX);
        ok = path_remove(aside, error) && path_commit(list.items[i].folder, aside, error);
        if (ok)
            log_info("the damaged checkpoint is now %s, and may be deleted", aside);
        free(aside);
    }
    checkpoint_store_list_free(&list);
    return ok;
}
