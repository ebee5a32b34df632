#include "model/files/export.h"

#include "model/family.h"
#include "model/files/folder.h"
#include "model/files/lora_export.h"
#include "model/files/tensor_shares.h"

// A config may name its family in one of two ways. transformers needs one, and servers the other.
static void name_family(json_t *json, const ModelConfig *config) {
    const ModelFamily *family = model_family(config);
    json_object_set_new(json, "model_type", json_string(family->type));
    json_object_set_new(json, "architectures", json_pack("[s]", family->architecture));
}

static bool write_config(const ModelExport *job, const char *folder, Error *error) {
    json_t *json = json_deep_copy(job->source->config_json);
    name_family(json, &job->source->config);
    // Older versions of transformers read the second key.
    json_object_set_new(json, "dtype", json_string(CONFIG_DTYPES[job->dtype]));
    json_object_set_new(json, "torch_dtype", json_string(CONFIG_DTYPES[job->dtype]));
    bool ok = disk_write_json(folder, CONFIG_FILE, json, error);
    json_decref(json);
    return ok;
}

static bool has_adapters(const ModelExport *job) {
    return job->source->lora.rank > 0;
}

static bool describe_model(const ModelExport *job, const char *folder, Error *error) {
    if (!model_source_copy_companions(job->source, folder, error))
        return false;
    // transformers would take a folder with a config.json for a whole model.
    return ((has_adapters(job) && !job->merges) || write_config(job, folder, error)) &&
           (!job->add_files || job->add_files(job->context, folder, error));
}

// The shards of adapters meet on disk, so a run and a checkpoint of it take the same way from there.
static TensorSet master_files(const ModelExport *job, const char *folder) {
    const ParamTable *table = model_source_trained(job->source);
    return has_adapters(job)
               ? (TensorSet){folder, STORED_ADAPTERS_STEM, table, DTYPE_F32, INT64_MAX, job->on_progress}
               : (TensorSet){folder, WEIGHTS_STEM, table, job->dtype, TENSOR_FILE_BYTES, job->on_progress};
}

static bool remove_stored_adapters(const char *folder, Error *error) {
    char *path = path_join(folder, STORED_ADAPTERS_STEM ".safetensors");
    disk_refresh(folder);
    bool ok = path_remove(path, error);
    free(path);
    return ok;
}

static bool take_stage(const ModelExport *job, ExportStage stage, const char *folder, const char *partial,
                       Error *error) {
    const Shards *master = job->master;
    FileOwner owner = master ? (FileOwner){master->member, mesh_members(master->mesh)} : ONLY_OWNER;
    TensorSet files = master_files(job, partial);
    switch (stage) {
    case EXPORT_BEGIN:
        return owner.number > 0 ||
               (model_export_check(job->source, folder, error) && export_folder_begin(folder, error));
    case EXPORT_WRITE_SHARES:
        return master ? tensor_share_write(&files, master, error)
                      : job->copy_master(job->context, &files, error);
    case EXPORT_ASSEMBLE:
        return !master || tensor_shares_assemble(&files, master->mesh, owner, error);
    case EXPORT_CONVERT_ADAPTERS:
        return !has_adapters(job) || (lora_export_share(job, partial, owner, error) &&
                                      (!job->merges || model_source_check_weights(job->source, error)));
    default:
        return owner.number > 0 ||
               (remove_stored_adapters(partial, error) && describe_model(job, partial, error) &&
                export_folder_commit(folder, error));
    }
}

bool model_export_stage(const ModelExport *export, ExportStage stage, const char *folder, Error *error) {
    char *partial = export_folder_partial(folder);
    bool ok = take_stage(export, stage, folder, partial, error);
    free(partial);
    return ok;
}

bool model_export(const ModelExport *export, const char *folder, Error *error) {
    for (ExportStage stage = 0; stage < EXPORT_STAGES; stage++) {
        if (!model_export_stage(export, stage, folder, error)) {
            export_folder_abandon(folder);
            return false;
        }
    }
    return true;
}
