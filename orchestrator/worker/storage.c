#include "orchestrator/worker/storage.h"

#include "base/files.h"
#include "base/log.h"
#include "model/files/export.h"
#include "reshard/checkpoint.h"

#define STATE_SETS(optimizer)                                                                                \
    { &(optimizer)->master, &(optimizer)->first_moment, &(optimizer)->second_moment }

// What a run depends on that its job file names but does not hold.
static json_t *describe_inputs(const Roles *roles) {
    return json_pack("{s:o, s:o}", "model",
                     json_sprintf("%016llx", (unsigned long long)roles->assets->source.fingerprint),
                     "data.train", json_sprintf("%016llx", (unsigned long long)roles->outline->data_hash));
}

bool storage_save(Roles *roles, int32_t step, Error *error) {
    Optimizer *optimizer = &roles->optimizer;
    json_t *state =
        json_pack("{s:I, s:o}", "updates", (json_int_t)optimizer->updates, "inputs", describe_inputs(roles));
    char *folder = path_join(roles->job->output, "checkpoints");
    bool ok =
        checkpoint_save(folder, step, roles->job->checkpoint.keep, state, (Shards *[])STATE_SETS(optimizer),
                        roles->groups.trainers, optimizer->tally, error);
    free(folder);
    json_decref(state);
    return ok;
}

static bool check_inputs(const Roles *roles, const Checkpoint *checkpoint, Error *error) {
    json_t *now = describe_inputs(roles), *saved = json_object_get(checkpoint->state, "inputs"), *value;
    const char *key;
    bool ok = true;
    json_object_foreach(now, key, value) {
        if (ok && !json_equal(value, json_object_get(saved, key)))
            ok = error_set(error,
                           "%s: the contents of `%s` have changed since this was saved, so the run cannot "
                           "go on; give the job another `output`",
                           checkpoint->folder, key);
    }
    json_decref(now);
    return ok;
}

static bool load_newest(Roles *roles, const CheckpointList *list, int32_t *step, Error *error) {
    Optimizer *optimizer = &roles->optimizer;
    optimizer_reset(optimizer);
    for (size_t i = 0; i < list->count; i++) {
        const Checkpoint *checkpoint = &list->items[i];
        if (!check_inputs(roles, checkpoint, error))
            return false;
        if (checkpoint_load(checkpoint, (Shards *[])STATE_SETS(optimizer), roles->groups.trainers,
                            optimizer->tally, error)) {
            *step = (int32_t)checkpoint->step;
            optimizer->updates = json_integer_value(json_object_get(checkpoint->state, "updates"));
            optimizer_publish(optimizer);
            return true;
        }
        if (roles->groups.trainers->member == 0 && i + 1 < list->count)
            log_warning("%s; trying the checkpoint before it", error->message);
    }
    return false;
}

static void load_source(Roles *roles) {
    model_source_load(&roles->assets->source, &roles->optimizer.master, roles->job->seed,
                      roles_scratch(roles));
    optimizer_reset(&roles->optimizer);
    optimizer_publish(&roles->optimizer);
}

bool storage_restore(Roles *roles, int32_t *step, Error *error) {
    char *folder = path_join(roles->job->output, "checkpoints");
    CheckpointList list = {0};
    *step = 0;
    bool ok = checkpoint_list(&list, folder, error);
    if (ok && list.count == 0)
        load_source(roles);
    else if (ok)
        ok = load_newest(roles, &list, step, error);
    checkpoint_list_free(&list);
    free(folder);
    return ok;
}

static bool add_tokenizer(void *context, const char *folder, Error *error) {
    const Roles *roles = context;
    return !roles->assets->has_builtin_tokenizer ||
           tokenizer_builtin_save(roles->job->alphabet, folder, error);
}

bool storage_export(Roles *roles, Error *error) {
    const ModelSource *source = &roles->assets->source;
    const Dtype dtypes[] = {[JOB_EXPORT_AUTO] = source->dtype,
                            [JOB_EXPORT_BF16] = DTYPE_BF16,
                            [JOB_EXPORT_FP16] = DTYPE_F16,
                            [JOB_EXPORT_FP32] = DTYPE_F32};
    REQUIRE(roles->job->export.dtype != JOB_EXPORT_NONE);
    char *folder = path_join(roles->job->output, "model");
    bool ok = model_export(source, &roles->optimizer.master, roles->groups.trainers,
                           dtypes[roles->job->export.dtype], folder, add_tokenizer, roles, error);
    free(folder);
    return ok;
}

bool storage_check_export(const Job *job, const Assets *assets, Error *error) {
    char *folder = path_join(job->output, "model");
    bool ok = model_export_check(&assets->source, folder, error);
    free(folder);
    return ok;
}
