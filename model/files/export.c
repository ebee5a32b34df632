#include "model/files/export.h"

#include "model/family.h"
#include "model/files/folder.h"
#include "model/files/lora_export.h"
#include "model/files/together.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const ModelExport *export;
    Group *group;
} Exporters;

static bool is_empty(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(listing));)
        empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(listing);
    return empty;
}

bool model_export_check(const ModelSource *source, const char *folder, Error *error) {
    struct stat target, origin;
    if (stat(folder, &target) != 0)
        return true;
    if (source->folder && stat(source->folder, &origin) == 0 && origin.st_dev == target.st_dev &&
        origin.st_ino == target.st_ino)
        return error_set(error, "%s: an export would replace the model that it started from", folder);
    if (is_empty(folder) || (folder_holds(folder, CONFIG_FILE) && folder_holds_weights(folder)) ||
        (folder_holds(folder, ADAPTER_CONFIG_FILE) && folder_holds(folder, ADAPTER_FILE)))
        return true;
    return error_set(error, "%s: it exists and is not a model's folder, so an export will not replace it",
                     folder);
}

static bool is_exported(const char *name) {
    static const char *const patterns[] = {
        ".",         "..", CONFIG_FILE, WEIGHTS_STEM "*.safetensors", WEIGHTS_INDEX, ADAPTER_CONFIG_FILE,
        ADAPTER_FILE};
    bool found = false;
    for (size_t i = 0; i < LENGTH(patterns); i++)
        found |= fnmatch(patterns[i], name, 0) == 0;
    for (size_t i = 0; i < LENGTH(COMPANION_FILES); i++)
        found |= strcmp(COMPANION_FILES[i], name) == 0;
    return found;
}

bool model_export_check_contents(const char *folder, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        return true;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = is_exported(entry->d_name) ||
             error_set(error, "%s: it holds %s, which an export would remove; choose a new or empty folder",
                       folder, entry->d_name);
    closedir(listing);
    return ok;
}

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

static bool copy_if_there(const char *from_folder, const char *to_folder, const char *name, Error *error) {
    char *from = path_join(from_folder, name), *to = path_join(to_folder, name);
    Buffer bytes = {0};
    bool ok = !file_exists(from) ||
              (file_read(from, &bytes, error) && file_write_atomic(to, bytes.data, bytes.size, error));
    buffer_free(&bytes);
    free(from);
    free(to);
    return ok;
}

static bool write_master(const ModelExport *job, const char *folder, Dtype dtype, Group *group,
                         Error *error) {
    return job->master
               ? tensor_files_write(folder, WEIGHTS_STEM, job->master, dtype, TENSOR_FILE_BYTES, group, error)
               : job->copy_master(job->context, folder, dtype, error);
}

// The shards of the adapters meet on disk, so a run and a checkpoint of it take the same way from there.
static bool write_adapters(const ModelExport *job, const char *folder, Group *group, Error *error) {
    char *stored = path_join(folder, "stored");
    bool leads = group->member == 0;
    bool ok = together_agree(group, !leads || folder_create(stored, error), error) &&
              write_master(job, stored, DTYPE_F32, group, error) &&
              together_agree(group, lora_export_share(job, stored, folder, group, error), error) &&
              (!leads || path_remove(stored, error));
    free(stored);
    return ok;
}

static bool fill_folder(void *context, const char *folder, Error *error) {
    const Exporters *exporters = context;
    const ModelExport *job = exporters->export;
    Group *group = exporters->group;
    bool has_adapters = job->source->lora.rank > 0;
    if (!(has_adapters ? write_adapters(job, folder, group, error)
                       : write_master(job, folder, job->dtype, group, error)))
        return false;
    if (group->member != 0)
        return true;
    for (size_t i = 0; job->source->folder && i < LENGTH(COMPANION_FILES); i++)
        if (!copy_if_there(job->source->folder, folder, COMPANION_FILES[i], error))
            return false;
    // transformers would take a folder with a config.json for a whole model.
    return ((has_adapters && !job->merges) || write_config(job, folder, error)) &&
           (!job->add_files || job->add_files(job->context, folder, error));
}

bool model_export(const ModelExport *export, Group *group, const char *folder, Error *error) {
    bool may_write = group->member != 0 || model_export_check(export->source, folder, error);
    return together_agree(group, may_write, error) &&
           together_write_folder(folder, group, fill_folder, &(Exporters){export, group}, error);
}
