#include "orchestrator/run_model.h"

#include "orchestrator/job/lora.h"
#include "reshard/checkpoint/manifest.h"

#include <xxhash.h>

json_t *run_inputs(const Assets *assets, uint64_t data_hash) {
    json_t *inputs = json_pack("{s:o, s:o}", "model", json_hash(assets->source.fingerprint), "data.train",
                               json_hash(data_hash));
    if (assets->teacher.config_json)
        json_object_set_new(inputs, "teacher.model", json_hash(assets->teacher.fingerprint));
    Lora lora = assets->source.lora;
    const double adapters[] = {lora.rank, lora.alpha, lora.targets};
    if (lora.rank > 0)
        json_object_set_new(inputs, "lora", json_hash(XXH3_64bits(adapters, sizeof adapters)));
    return inputs;
}

bool run_inputs_check(json_t *now, const json_t *saved, Error *error) {
    const char *key;
    json_t *value;
    json_object_foreach(now, key, value) {
        if (!json_equal(value, json_object_get(saved, key)))
            return error_set(error, "the contents of `%s` have changed since it was saved", key);
    }
    return true;
}

ModelExport run_model_export(const Job *job, const ModelSource *source) {
    bool merges = job_merges_adapters(job);
    Dtype natural = source->lora.rank > 0 && !merges ? DTYPE_F32 : source->dtype;
    const Dtype dtypes[] = {[JOB_EXPORT_AUTO] = natural,
                            [JOB_EXPORT_BF16] = DTYPE_BF16,
                            [JOB_EXPORT_FP16] = DTYPE_F16,
                            [JOB_EXPORT_FP32] = DTYPE_F32,
                            [JOB_EXPORT_NONE] = natural};
    return (ModelExport){source, dtypes[job->export.dtype], .merges = merges, .seed = job->seed,
                         .base_name = job->model.name};
}

bool run_model_add_tokenizer(const Job *job, const Assets *assets, const char *folder, Error *error) {
    return !assets->has_builtin_tokenizer || tokenizer_builtin_save(job->alphabet, folder, error);
}
