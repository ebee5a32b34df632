#include "orchestrator/worker/storage.h"

#include "base/files.h"
#include "base/log.h"
#include "orchestrator/store/run_export.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/store/run_model.h"
#include "reshard/checkpoint/store.h"

#include <stdio.h>
#include <string.h>

static bool trains(const Worker *worker, Role role) {
    return worker->memory && worker_trains(worker, role);
}

static TrainedPart part_of(const char *name, Optimizer *optimizer) {
    return (TrainedPart){name,
                         {&optimizer->master, &optimizer->first_moment, &optimizer->second_moment},
                         &optimizer->updates,
                         optimizer->everyone,
                         optimizer->stats};
}

int32_t storage_parts(Worker *worker, TrainedPart parts[MAX_TRAINED_PARTS]) {
    int32_t count = 0;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (trains(worker, role))
            parts[count++] =
                part_of(role == ROLE_TRAINER ? PART_POLICY : role_names[role], &worker->optimizers[role]);
    return count;
}

// A fault of any part fails all ranks, so no rank leaves a part's group waiting.
static bool load_parts(World *world, Worker *worker, const char *folder, Error *error) {
    TrainedPart parts[MAX_TRAINED_PARTS];
    int32_t count = storage_parts(worker, parts);
    Manifest manifest = {0};
    bool ok = count == 0 || manifest_read(&manifest, folder, error) == MANIFEST_WHOLE;
    for (int32_t i = 0; ok && i < count; i++)
        ok = parts_find(&manifest.parts, parts[i].name) ||
             error_set(error, "%s/" MANIFEST_FILE ": it has no part `%s`", folder, parts[i].name);
    ok = world_agree(world, ok, error);
    for (int32_t i = 0; ok && i < MAX_TRAINED_PARTS; i++) {
        bool loaded =
            i >= count || part_load(&parts[i], folder, parts_find(&manifest.parts, parts[i].name), error);
        ok = world_agree(world, loaded, error);
    }
    manifest_free(&manifest);
    return ok;
}

// Rank 0 alone lists the checkpoints, since hosts may see a shared folder change at different times.
typedef struct {
    StoredCheckpointList list;
    size_t next;
    Manifest manifest; // of the one before `next`
} Candidates;

typedef struct {
    char name[64]; // empty if there is none left
    int32_t step;
} Candidate;

static void pass_over(const Candidates *candidates, const Error *damage) {
    if (candidates->next < candidates->list.count)
        log_warning("%s; trying the checkpoint before it", damage->message);
}

static bool check_inputs(const Worker *worker, const StoredCheckpoint *checkpoint, const Manifest *manifest,
                         Error *error) {
    json_t *inputs = run_inputs(worker->assets, worker->sizes->data_hash);
    bool ok = run_inputs_check(inputs, manifest->inputs, error) ||
              error_set(error, "%s: %s, so the run cannot go on; give the job another `output`",
                        checkpoint->folder, error->message);
    json_decref(inputs);
    return ok;
}

// False once all have been found damaged, with the last one's fault left in `error`.
static bool propose(Candidates *candidates, const Worker *worker, Candidate *candidate, Error *error) {
    while (candidates->next < candidates->list.count) {
        const StoredCheckpoint *checkpoint = &candidates->list.items[candidates->next++];
        manifest_free(&candidates->manifest);
        ManifestVerdict verdict = checkpoint_store_read(&candidates->manifest, checkpoint, error);
        if (verdict == MANIFEST_DAMAGED) {
            pass_over(candidates, error);
            continue;
        }
        snprintf(candidate->name, sizeof candidate->name, "%s", strrchr(checkpoint->folder, '/') + 1);
        candidate->step = (int32_t)checkpoint->step;
        return verdict == MANIFEST_WHOLE && check_inputs(worker, checkpoint, &candidates->manifest, error);
    }
    return candidates->list.count == 0 || error_wrap(error, "no checkpoint is whole");
}

static bool load_newest(World *world, Worker *worker, const char *store, Candidates *candidates,
                        Candidate *loaded, Error *error) {
    for (;;) {
        *loaded = (Candidate){0};
        if (!world_agree(world, world->rank > 0 || propose(candidates, worker, loaded, error), error))
            return false;
        world_broadcast(world, loaded, sizeof *loaded, 0);
        char *folder = path_join(store, loaded->name);
        bool is_done = !loaded->name[0] || load_parts(world, worker, folder, error);
        free(folder);
        if (is_done)
            return true;
        pass_over(candidates, error);
    }
}

bool storage_restore(World *world, Worker *worker, int32_t *step, json_t **state, Error *error) {
    const Job *job = worker->job;
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (trains(worker, role))
            optimizer_reset(&worker->optimizers[role]);
    char *store = run_folder_checkpoints(job->output);
    Candidates candidates = {0};
    Candidate loaded = {0};
    bool ok =
        world_agree(world, world->rank > 0 || checkpoint_store_list(&candidates.list, store, error), error) &&
        load_newest(world, worker, store, &candidates, &loaded, error);
    *step = loaded.step;
    *state = json_incref(candidates.manifest.state);
    manifest_free(&candidates.manifest);
    checkpoint_store_list_free(&candidates.list);
    free(store);
    for (Role role = 0; ok && role < ROLE_COUNT; role++) {
        if (!trains(worker, role))
            continue;
        if (!loaded.name[0])
            worker_load(worker, role);
        optimizer_all_gather(&worker->optimizers[role]);
    }
    return ok;
}

static bool add_tokenizer(void *context, const char *folder, Error *error) {
    const Worker *worker = context;
    return run_model_add_tokenizer(worker->job, worker->assets, folder, error);
}

bool storage_export(Worker *worker, ExportStage stage, bool sampler_rounded, OnProgress on_progress,
                    Error *error) {
    ModelExport export = run_export(worker->job, &worker->assets->source,
                                    worker->optimizers[ROLE_TRAINER].updates, sampler_rounded);
    export.on_progress = on_progress;
    export.master = &worker->optimizers[ROLE_TRAINER].master;
    export.add_files = add_tokenizer;
    export.context = worker;
    char *folder = run_export_folder(worker->job->output);
    bool ok = model_export_stage(&export, stage, folder, error);
    free(folder);
    return ok;
}

bool storage_check_export(const Job *job, const Assets *assets, Error *error) {
    char *folder = run_export_folder(job->output);
    bool ok = model_export_check(&assets->source, folder, error);
    free(folder);
    return ok;
}
