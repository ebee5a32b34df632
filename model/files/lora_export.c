#include "model/files/lora_export.h"

#include "model/files/folder.h"

#include <string.h>

static const Layout WHOLE = {1, 1, true};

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
    char *memory = shards_place_on_host(&peft);
    for (int32_t i = 0; i < table.count; i++)
        convert_factor(peft.data[i], &table.params[i], stored->data[i], &stored->table->params[i]);
    // PEFT reads one file, of any size.
    bool ok = tensor_files_write_share(folder, ADAPTER_STEM, &peft, export->dtype, INT64_MAX, (OnProgress){0},
                                       error) &&
              write_peft_config(export, folder, error);
    free(memory);
    shards_free(&peft);
    param_table_free(&table);
    return ok;
}

static void merge_into(const Shards *slice, int32_t target, const Shards *stored) {
    const Param *param = &slice->table->params[target];
    int32_t a = lora_find(stored->table, param->block, param->kind, FACTOR_A);
    if (a < 0)
        return;
    const float *b = stored->data[lora_find(stored->table, param->block, param->kind, FACTOR_B)];
    int64_t rank = stored->table->params[a].rows;
    Box box = shards_box(slice, target);
    Matmul product = {MATMUL_INPUT_GRADIENT,  (int32_t)box.rows,  (int32_t)box.cols,
                      (int32_t)rank,          b + box.row * rank, stored->data[a],
                      slice->data[target],    .a_stride = rank,   .b_stride = box.cols,
                      .out_stride = box.cols, .wide = true,       .addend = slice->data[target]};
    slice->device->ops->matmul(slice->device, &product);
}

// The members deal out slices of the model's rows. They take them from the source, since a GPU's are rounded.
static bool write_merged(const ModelExport *export, const Shards *stored, const char *folder,
                         const Group *group, Error *error) {
    const ParamTable *table = &export->source->table;
    int64_t fewest = CEIL_DIV(table->elements * (int64_t)sizeof(float), EXPORT_SLICE_BYTES);
    Layout sliced = {1, (int32_t)ROUND_UP(fewest, group->size), true};
    bool ok = true;
    for (int32_t i = group->member; ok && i < sliced.dp; i += group->size) {
        Shards slice = shards_create(stored->device, table, sliced, i, DTYPE_F32);
        char *memory = shards_place_on_host(&slice);
        model_source_load(export->source, &slice, export->seed, NULL);
        for (int32_t target = 0; target < table->count; target++)
            merge_into(&slice, target, stored);
        ok = tensor_files_write_share(folder, WEIGHTS_STEM, &slice, export->dtype, TENSOR_FILE_BYTES,
                                      (OnProgress){0}, error);
        free(memory);
        shards_free(&slice);
    }
    return ok;
}

static bool convert_files(const ModelExport *export, const TensorFiles *files, const char *folder,
                          const Group *group, Error *error) {
    Device *cpu = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, error);
    if (!cpu)
        return false;
    Shards stored = shards_create(cpu, &export->source->adapters, WHOLE, 0, DTYPE_F32);
    char *memory = shards_place_on_host(&stored);
    bool ok = tensor_files_read(files, &stored, error) &&
              (export->merges ? write_merged(export, &stored, folder, group, error)
                              : write_peft(export, &stored, folder, error));
    free(memory);
    shards_free(&stored);
    cpu->ops->close(cpu);
    return ok;
}

bool lora_export_share(const ModelExport *export, const char *stored, const char *folder, const Group *group,
                       Error *error) {
    if (!export->merges && group->member != 0)
        return true;
    TensorFiles files;
    bool ok = tensor_files_open(&files, stored, WEIGHTS_STEM, &export->source->adapters, error) &&
              convert_files(export, &files, folder, group, error);
    tensor_files_close(&files);
    return ok;
}
