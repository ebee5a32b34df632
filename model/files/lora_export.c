#include "model/files/lora_export.h"

#include "base/random.h"
#include "model/files/export_folder.h"
#include "model/files/folder.h"
#include "model/files/tensor_shares.h"

#include <string.h>

static const Mesh WHOLE = {.tp = 1, .dp = 1, .partitioned = true};

static void convert_factor(float *to, const Param *theirs, const float *from, const Param *ours) {
    for (int64_t row = 0; row < theirs->rows; row++)
        for (int64_t col = 0; col < theirs->cols; col++)
            to[row * theirs->cols + col] = (float)(from[row * ours->cols + col] / ours->scale);
}

static bool write_peft_config(const ModelExport *export, const char *folder, Error *error) {
    Lora lora = export->source->lora;
    json_t *targets = json_array();
    for (int i = 0; i < LORA_TARGETS; i++)
        if (lora.targets >> i & 1)
            json_array_append_new(targets, json_string(lora_target_names[i]));
    const char *name = export->base_name, *at = name[0] == '/' ? NULL : strchr(name, '@');
    bool is_whole = lora.alpha == (double)(json_int_t)lora.alpha; // some readers want an integer
    json_t *json = json_pack(
        "{s:s, s:s, s:o?, s:s?, s:i, s:o, s:o, s:f, s:s, s:b}", "peft_type", "LORA", "task_type", "CAUSAL_LM",
        "base_model_name_or_path", json_stringn(name, at ? (size_t)(at - name) : strlen(name)), "revision",
        at ? at + 1 : NULL, "r", lora.rank, "lora_alpha",
        is_whole ? json_integer((json_int_t)lora.alpha) : json_real(lora.alpha), "target_modules", targets,
        "lora_dropout", 0.0, "bias", "none", "inference_mode", true);
    REQUIRE(json);
    bool ok = disk_write_json(folder, ADAPTER_CONFIG_FILE, json, error);
    json_decref(json);
    return ok;
}

static bool write_peft(const ModelExport *export, const Shards *stored, const char *folder, Error *error) {
    ParamTable table = lora_table_create(&export->source->table, export->source->lora, LORA_AS_PEFT);
    Shards peft = shards_create(stored->device, &table, WHOLE, 0, DTYPE_F32);
    char *memory = shards_allocate_on_host(&peft);
    for (int32_t i = 0; i < table.count; i++)
        convert_factor(peft.data[i], &table.params[i], stored->data[i], &stored->table->params[i]);
    // PEFT reads one file, of any size.
    TensorSet file = {folder, ADAPTER_STEM, &table, export->dtype, INT64_MAX, export->on_progress};
    bool ok = tensor_share_write(&file, &peft, error) && write_peft_config(export, folder, error);
    free(memory);
    shards_free(&peft);
    param_table_free(&table);
    return ok;
}

typedef struct {
    const ModelExport *export;
    const Shards *stored;
} Merge;

// They come from the source, since a GPU's are rounded.
static bool read_frozen(const Merge *merge, int32_t index, Box rows, float *values, Error *error) {
    const ModelSource *source = merge->export->source;
    if (!source->random)
        return tensor_files_read_box(&source->weights, &source->table, index, rows, values, error);
    const Param *param = &source->table.params[index];
    Device *cpu = merge->stored->device;
    cpu->ops->initialize(cpu, values, box_region(rows, param), random_at(merge->export->seed, STREAM_WEIGHTS),
                         param->init == INIT_ONES ? 1 : 0,
                         param->init == INIT_NORMAL ? source->config.initializer_range : 0);
    return true;
}

static const float *merged_rows(void *context, int32_t index, Box rows, float *room, Error *error) {
    const Merge *merge = context;
    const Shards *stored = merge->stored;
    if (!read_frozen(merge, index, rows, room, error))
        return NULL;
    const Param *param = &merge->export->source->table.params[index];
    int32_t a = lora_find(stored->table, param->block, param->kind, FACTOR_A);
    if (a < 0)
        return room;
    const float *b = stored->data[lora_find(stored->table, param->block, param->kind, FACTOR_B)];
    int64_t rank = stored->table->params[a].rows;
    Matmul gemm = {MATMUL_INPUT_GRADIENT,
                   (int32_t)rows.rows,
                   (int32_t)rows.cols,
                   (int32_t)rank,
                   b + rows.row * rank,
                   stored->data[a],
                   room,
                   .a_stride = rank,
                   .b_stride = rows.cols,
                   .out_stride = rows.cols,
                   .wide = true,
                   .addend = room};
    stored->device->ops->matmul(stored->device, &gemm);
    return room;
}

static bool write_merged(const ModelExport *export, const Shards *stored, const char *folder, FileOwner owner,
                         Error *error) {
    TensorSet files = {folder,        WEIGHTS_STEM,      &export->source->table,
                       export->dtype, TENSOR_FILE_BYTES, export->on_progress};
    return tensor_set_write(&files, owner, (RowSource){merged_rows, &(Merge){export, stored}}, error);
}

static bool read_adapters(const TensorFiles *files, Shards *stored, OnProgress on_progress, Error *error) {
    for (int32_t i = 0; i < stored->table->count; i++) {
        if (!tensor_files_read_box(files, stored->table, i, shards_box(stored, i), stored->data[i], error))
            return false;
        note_progress(on_progress);
    }
    return true;
}

static bool convert_files(const ModelExport *export, const TensorFiles *files, const char *folder,
                          FileOwner owner, Error *error) {
    Device *cpu = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, error);
    if (!cpu)
        return false;
    Shards stored = shards_create(cpu, &export->source->adapters, WHOLE, 0, DTYPE_F32);
    char *memory = shards_allocate_on_host(&stored);
    bool ok = read_adapters(files, &stored, export->on_progress, error) &&
              (export->merges ? write_merged(export, &stored, folder, owner, error)
                              : write_peft(export, &stored, folder, error));
    free(memory);
    shards_free(&stored);
    cpu->ops->close(cpu);
    return ok;
}

bool lora_export_share(const ModelExport *export, const char *folder, FileOwner owner, Error *error) {
    if (!export->merges && owner.number > 0)
        return true;
    folder_refresh(folder);
    TensorFiles files;
    bool ok = tensor_files_open(&files, folder, STORED_ADAPTERS_STEM, &export->source->adapters, error) &&
              convert_files(export, &files, folder, owner, error);
    tensor_files_close(&files);
    return ok;
}
