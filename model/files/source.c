#include "model/files/source.h"

#include "base/random.h"
#include "model/architecture.h"
#include "model/files/folder.h"
#include "model/files/hub.h"
#include "model/files/safetensors.h"

#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

// There may be none, one, or a list.
static bool read_eos_ids(ModelSource *source, const json_t *json, Error *error) {
    const json_t *ids = json_object_get(json, "eos_token_id");
    if (!ids || json_is_null(ids))
        return true;
    size_t count = json_is_array(ids) ? json_array_size(ids) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(ids) ? json_array_get(ids, i) : ids;
        json_int_t id = json_integer_value(item);
        if (!json_is_integer(item) || id < 0 || id >= source->config.vocab)
            return error_set(error, "eos_token_id must be ids from 0 to %d", source->config.vocab - 1);
        PUSH(&source->eos_ids, (int32_t)id);
    }
    return true;
}

static Dtype config_dtype(const json_t *json) {
    const char *name = json_string_value(json_object_get(json, "dtype"));
    if (!name)
        name = json_string_value(json_object_get(json, "torch_dtype"));
    for (size_t dtype = 0; name && dtype < LENGTH(CONFIG_DTYPES); dtype++)
        if (strcmp(name, CONFIG_DTYPES[dtype]) == 0)
            return (Dtype)dtype;
    return DTYPE_F32;
}

// Of what the forward pass depends on, so that a config's other keys may change.
static uint64_t config_fingerprint(const ModelConfig *c) {
    const RopeConfig *r = &c->rope;
    const double values[] = {c->layers,
                             c->hidden,
                             c->ffn,
                             c->vocab,
                             c->heads,
                             c->kv_heads,
                             c->head_dim,
                             c->qkv_bias,
                             c->qk_norm,
                             c->tied,
                             c->norm_epsilon,
                             r->kind,
                             r->theta,
                             r->factor,
                             r->kind >= ROPE_LLAMA3 ? r->original_positions : 0,
                             r->low_frequency_factor,
                             r->high_frequency_factor,
                             r->beta_fast,
                             r->beta_slow,
                             (float)r->attention_factor,
                             r->truncate};
    uint64_t hash = XXH3_64bits(values, sizeof values);
    // Stored checkpoints hold this hash, so a later field counts only where it is set.
    for (int32_t layer = 0; layer < c->layers; layer++)
        if (c->skips_rope[layer])
            hash = XXH3_64bits_withSeed(&layer, sizeof layer, hash);
    return hash;
}

// Takes `json` over.
static bool adopt_config(ModelSource *source, json_t *json, Error *error) {
    source->config_json = json;
    if (!model_config_parse(&source->config, json, error))
        return false;
    source->table = param_table_create(&source->config);
    source->dtype = config_dtype(json);
    source->fingerprint = config_fingerprint(&source->config);
    if (source->random)
        source->fingerprint =
            XXH3_64bits_withSeed(&source->config.initializer_range, sizeof(float), source->fingerprint);
    return true;
}

static bool open_config(ModelSource *source, Error *error) {
    char *path = path_join(source->folder, CONFIG_FILE);
    json_t *json = disk_read_json(path, error);
    bool ok = json && (adopt_config(source, json, error) || error_wrap(error, "%s", path));
    free(path);
    return ok;
}

static bool open_eos_ids(ModelSource *source, const char *name, Error *error) {
    if (source->eos_ids.count > 0 || !folder_holds(source->folder, name))
        return true;
    char *path = path_join(source->folder, name);
    json_t *json = disk_read_json(path, error);
    bool ok = json && (read_eos_ids(source, json, error) || error_wrap(error, "%s", path));
    json_decref(json);
    free(path);
    return ok;
}

static bool sample_tensor(ModelSource *source, int32_t index, Error *error) {
    enum { SAMPLES = 3, SAMPLE_BYTES = 4096 };
    const Param *param = &source->table.params[index];
    TensorPlace place = source->weights.places[index];
    int64_t bytes = param->rows * param->cols * (int64_t)dtype_size(place.dtype);
    int64_t size = SMALLER(bytes, SAMPLE_BYTES);
    for (int i = 0; i < SAMPLES; i++) {
        char sample[SAMPLE_BYTES];
        int64_t offset = place.offset + part_start(bytes - size, SAMPLES - 1, i);
        if (!disk_read(&source->weights.files[place.file], sample, (size_t)size, offset, error))
            return false;
        source->fingerprint = XXH3_64bits_withSeed(sample, (size_t)size, source->fingerprint + place.dtype);
    }
    return true;
}

static Dtype commonest_dtype(const ModelSource *source) {
    int64_t values[LENGTH(CONFIG_DTYPES)] = {0};
    Dtype best = DTYPE_F32;
    for (int32_t i = 0; i < source->table.count; i++) {
        Dtype dtype = source->weights.places[i].dtype;
        values[dtype] += source->table.params[i].rows * source->table.params[i].cols;
        if (values[dtype] > values[best])
            best = dtype;
    }
    return best;
}

static bool open_weights(ModelSource *source, Error *error) {
    const char *folder = source->folder;
    if (!folder_holds_weights(folder)) {
        bool pickled =
            folder_holds(folder, "pytorch_model.bin") || folder_holds(folder, "pytorch_model.bin.index.json");
        return error_set(error, "%s: there is no " WEIGHTS_FILE " or " WEIGHTS_INDEX "%s", folder,
                         pickled ? "; convert its .bin weights with save_pretrained in transformers" : "");
    }
    if (!tensor_files_open(&source->weights, folder, WEIGHTS_STEM, &source->table, error))
        return false;
    source->dtype = commonest_dtype(source);
    for (int32_t i = 0; i < source->table.count; i++)
        if (!sample_tensor(source, i, error))
            return false;
    return true;
}

static bool fetch_indexed_weights(HubModel *hub, Error *error) {
    char *path = path_join(hub->snapshot, WEIGHTS_INDEX);
    json_t *names = safetensors_read_index(path, error);
    bool ok = names != NULL;
    for (size_t i = 0; ok && i < json_array_size(names); i++)
        ok = hub_fetch(hub, json_string_value(json_array_get(names, i)), HUB_REQUIRED, error);
    json_decref(names);
    free(path);
    return ok;
}

static bool fetch_weights(HubModel *hub, Error *error) {
    const char *const choices[] = {WEIGHTS_FILE, WEIGHTS_INDEX};
    for (size_t i = 0; i < LENGTH(choices) && !folder_holds_weights(hub->snapshot); i++)
        if (!hub_fetch(hub, choices[i], HUB_OPTIONAL, error))
            return false;
    if (!folder_holds_weights(hub->snapshot))
        return error_set(error, "%s: no safetensors weights are %s", hub->name,
                         hub->settings.offline ? "in the cache, and the hub is not in use" : "on the hub");
    return folder_holds(hub->snapshot, WEIGHTS_FILE) || fetch_indexed_weights(hub, error);
}

static bool ignores_adapters;

void model_source_ignore_adapters(void) {
    ignores_adapters = true;
}

// transformers puts an adapter on top of weights that lie beside it, though they may be merged with it
// already.
static bool check_adapter(const char *name, const char *folder, bool has_weights, Error *error) {
    if (!folder_holds(folder, ADAPTER_CONFIG_FILE) || (has_weights && ignores_adapters))
        return true;
    if (!has_weights)
        return error_set(error,
                         "%s: it holds an adapter (" ADAPTER_CONFIG_FILE
                         "), where a whole model is expected; "
                         "merge it first, as `baton export --format merged` or PEFT's merge_and_unload does",
                         name);
    return error_set(error,
                     "%s: it holds both whole weights and an adapter (" ADAPTER_CONFIG_FILE "), and nothing "
                     "says whether the two are merged. To use the weights as they are, give a folder without "
                     "the adapter's files. To apply the adapter, merge it with PEFT's merge_and_unload, and "
                     "save the result in a new folder",
                     name);
}

// The config comes first, so that a model that cannot run costs no download. The weights come last,
// so that a cache that has them has the rest.
static bool fetch_model(ModelSource *source, const char *name, Error *error) {
    HubModel hub;
    if (!hub_open(&hub, name, CONFIG_FILE, error))
        return false;
    source->folder = string_clone(hub.snapshot);
    source->pinned_name = string_format("%s@%s", hub.name, hub.commit);
    bool ok = hub_fetch(&hub, ADAPTER_CONFIG_FILE, HUB_OPTIONAL, error) &&
              check_adapter(hub.name, hub.snapshot, folder_holds(hub.snapshot, CONFIG_FILE), error) &&
              hub_fetch(&hub, CONFIG_FILE, HUB_REQUIRED, error) && open_config(source, error);
    for (size_t i = 0; ok && i < LENGTH(COMPANION_FILES); i++)
        ok = hub_fetch(&hub, COMPANION_FILES[i], HUB_OPTIONAL, error);
    ok = ok && (source->random || fetch_weights(&hub, error)) && hub_record_revision(&hub, error);
    hub_close(&hub);
    return ok;
}

static bool find_model(ModelSource *source, const char *name, Error *error) {
    if (folder_exists(name)) {
        source->folder = string_clone(name);
        return check_adapter(name, name, folder_holds_weights(name), error) && open_config(source, error);
    }
    if (file_exists(name))
        return error_set(error, "%s: a file, where a model's folder is expected", name);
    if (!hub_is_name(name))
        return error_set(error, "%s: no such folder, and not a hub name such as owner/model", name);
    return fetch_model(source, name, error);
}

static bool hold_file(ModelSource *source, const char *name, Error *error) {
    char *path = path_join(source->folder, name);
    HashedFile file;
    bool ok = hashed_file_open(&file, path, error);
    PUSH(&source->files, file);
    free(path);
    return ok;
}

static bool hold_files(ModelSource *source, Error *error) {
    bool ok = hold_file(source, CONFIG_FILE, error);
    for (size_t i = 0; ok && i < LENGTH(COMPANION_FILES); i++)
        ok = hold_file(source, COMPANION_FILES[i], error);
    for (int32_t i = 0; ok && i < source->weights.count; i++)
        ok = hold_file(source, basename(source->weights.files[i].path), error);
    return ok;
}

bool model_source_open(ModelSource *source, const char *name_or_folder, bool random_weights, Error *error) {
    *source = (ModelSource){.random = random_weights};
    bool ok = find_model(source, name_or_folder, error) && open_eos_ids(source, GENERATION_FILE, error) &&
              open_eos_ids(source, CONFIG_FILE, error) && (random_weights || open_weights(source, error)) &&
              hold_files(source, error);
    if (!ok)
        model_source_close(source);
    return ok;
}

bool model_source_from_config(ModelSource *source, const json_t *config, Error *error) {
    *source = (ModelSource){.random = true};
    bool ok = adopt_config(source, json_deep_copy(config), error) && read_eos_ids(source, config, error);
    if (!ok)
        model_source_close(source);
    return ok;
}

void model_source_close(ModelSource *source) {
    tensor_files_close(&source->weights);
    param_table_free(&source->table);
    param_table_free(&source->adapters);
    json_decref(source->config_json);
    for (size_t i = 0; i < source->files.count; i++)
        hashed_file_close(&source->files.items[i]);
    free(source->files.items);
    free(source->name);
    free(source->pinned_name);
    free(source->folder);
    free(source->eos_ids.items);
    *source = (ModelSource){0};
}

bool model_source_check_weights(const ModelSource *source, Error *error) {
    for (size_t i = source->files.count - (size_t)source->weights.count; i < source->files.count; i++)
        if (!hashed_file_check(&source->files.items[i], error))
            return false;
    return true;
}

static bool copy_held(HashedFile *file, const char *folder, const char *name, Error *error) {
    struct stat status = {0};
    fstat(file->descriptor, &status);
    size_t size = (size_t)status.st_size;
    char *bytes = NEW(char, size), *path = path_join(folder, name);
    bool ok = disk_read(&(DiskFile){file->path, file->descriptor}, bytes, size, 0, error) &&
              hashed_file_check(file, error) && folder_create_parent(path, error) &&
              file_write_atomic(path, bytes, size, error);
    free(path);
    free(bytes);
    return ok;
}

bool model_source_copy_companions(const ModelSource *source, const char *folder, Error *error) {
    for (size_t i = 1; source->folder && i <= LENGTH(COMPANION_FILES); i++)
        if (source->files.items[i].descriptor >= 0 &&
            !copy_held(&source->files.items[i], folder, COMPANION_FILES[i - 1], error))
            return false;
    return true;
}

// The head is the table's last tensor, so the others keep their places in the files.
void model_source_add_value_head(ModelSource *source) {
    if (source->config.value_head)
        return;
    source->has_new_head = source->config.value_head = true;
    source->config.tied = false;
    param_table_free(&source->table);
    source->table = param_table_create(&source->config);
}

void model_source_add_adapters(ModelSource *source, Lora lora) {
    source->lora = lora;
    if (lora.rank > 0)
        source->adapters = lora_table_create(&source->table, lora, LORA_AS_STORED);
}

static void initialize_box(Shards *into, int32_t index, uint64_t key, float range, float *scratch) {
    Device *device = into->device;
    const Param *param = &into->table->params[index];
    float mean = param->init == INIT_ONES ? 1 : 0, deviation = param->init == INIT_NORMAL ? range : 0;
    Box box = shards_box(into, index);
    int64_t step = MODEL_LOAD_SCRATCH / (int64_t)sizeof(float) / box.cols;
    for (int64_t row = 0; row < box.rows; row += step) {
        Box piece = {box.row + row, SMALLER(step, box.rows - row), box.col, box.cols};
        void *out = (char *)into->data[index] + (size_t)(row * box.cols) * dtype_size(into->dtype);
        float *wide = into->dtype == DTYPE_F32 ? out : scratch;
        device->ops->initialize(device, wide, box_region(piece, param), key, mean, deviation);
        if (into->dtype != DTYPE_F32)
            device->ops->narrow(device, out, wide, box_size(piece));
    }
}

void model_source_load(const ModelSource *source, Shards *into, uint64_t seed, void *scratch) {
    REQUIRE(into->dtype == DTYPE_F32 || into->dtype == into->device->operand);
    REQUIRE(into->table->elements == source->table.elements);
    ParamTable stored = *into->table;
    Shards body = *into;
    body.table = &stored;
    if (source->has_new_head) {
        int32_t head = --stored.count;
        into->device->ops->fill(into->device, into->data[head], 0,
                                (size_t)box_size(shards_box(into, head)) * dtype_size(into->dtype));
    }
    Error error;
    if (source->random)
        for (int32_t i = 0; i < stored.count; i++)
            initialize_box(into, i, random_at(seed, STREAM_WEIGHTS), source->config.initializer_range,
                           scratch);
    else if (!tensor_files_read(&source->weights, &body, &error) ||
             !model_source_check_weights(source, &error))
        fatal("%s", error.message);
}
