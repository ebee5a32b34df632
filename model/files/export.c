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

static bool write_config(const ModelExport *export, const char *folder, Error *error) {
    json_t *json = json_deep_copy(export->source->config_json);
    name_family(json, &export->source->config);
    // Older versions of transformers read the second key.
    json_object_set_new(json, "dtype", json_string(CONFIG_DTYPES[export->dtype]));
    json_object_set_new(json, "torch_dtype", json_string(CONFIG_DTYPES[export->dtype]));
    bool ok = disk_write_json(folder, CONFIG_FILE, json, error);
    json_decref(json);
    return ok;
}

static bool has_adapters(const ModelExport *export) {
    return export->source->lora.rank > 0;
}

static bool describe_model(const ModelExport *export, const char *folder, Error *error) {
    if (!model_source_copy_companions(export->source, folder, error))
        return false;
    // transformers would take a folder with a config.json for a whole model.
    return ((has_adapters(export) && !export->merges) || write_config(export, folder, error)) &&
           (!export->add_files || export->add_files(export->context, folder, error));
}

// The shards of adapters meet on disk, so a run and a checkpoint of it take the same way from there.
static TensorSet master_files(const ModelExport *export, const char *folder) {
    const ParamTable *table = model_source_trained(export->source);
    return has_adapters(export)
               ? (TensorSet){folder, STORED_ADAPTERS_STEM, table, DTYPE_F32, INT64_MAX, export->on_progress}
               : (TensorSet){folder,        WEIGHTS_STEM,      table,
                             export->dtype, TENSOR_FILE_BYTES, export->on_progress};
}

static bool remove_stored_adapters(const char *folder, Error *error) {
    char *path = path_join(folder, STORED_ADAPTERS_STEM ".safetensors");
    folder_refresh(folder);
    bool ok = path_remove(path, error);
    free(path);
    return ok;
}

static bool take_stage(const ModelExport *export, ExportStage stage, const char *folder, const char *partial,
                       Error *error) {
    const Shards *master = export->master;
    FileOwner owner = master ? (FileOwner){master->member, mesh_members(master->mesh)} : ONLY_OWNER;
    TensorSet files = master_files(export, partial);
    switch (stage) {
    case EXPORT_BEGIN:
        return owner.number > 0 ||
               (model_export_check(export->source, folder, error) && export_folder_begin(folder, error));
    case EXPORT_WRITE_SHARES:
        return master ? tensor_share_write(&files, master, error)
                      : export->copy_master(export->context, &files, error);
    case EXPORT_ASSEMBLE:
        return !master || tensor_shares_assemble(&files, master->mesh, owner, error);
    case EXPORT_CONVERT_ADAPTERS:
        return !has_adapters(export) ||
               (lora_export_share(export, partial, owner, error) &&
                (!export->merges || model_source_check_weights(export->source, error)));
    default:
        return owner.number > 0 ||
               (remove_stored_adapters(partial, error) && describe_model(export, partial, error) &&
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
    DiskFile lock;
    if (!export_folder_lock(&lock, folder, error))
        return false;
    bool ok = true;
    for (ExportStage stage = 0; ok && stage < EXPORT_STAGES; stage++)
        ok = model_export_stage(export, stage, folder, error);
    if (!ok)
        export_folder_abandon(folder);
    export_folder_unlock(&lock);
    return ok;
}
