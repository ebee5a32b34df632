#include "orchestrator/store/run_model.h"

#include "orchestrator/assets/end_tokens.h"
#include "orchestrator/store/model_records.h"
#include "reshard/checkpoint/manifest.h"

#include <string.h>
#include <xxhash.h>

json_t *run_inputs(const Assets *assets, uint64_t data_hash) {
    json_t *inputs = json_pack("{s:o, s:o}", "model", json_hash(assets->source.fingerprint), "data.train",
                               json_hash(data_hash));
    if (assets->of_role[ROLE_TEACHER])
        json_object_set_new(inputs, "teacher.model",
                            json_hash(assets_source(assets, ROLE_TEACHER)->fingerprint));
    json_object_set_new(inputs, MODEL_RECORDS_KEY, model_records(assets));
    Lora lora = assets->source.lora;
    const double adapters[] = {lora.rank, lora.alpha, lora.targets};
    if (lora.rank > 0)
        json_object_set_new(inputs, "lora", json_hash(XXH3_64bits(adapters, sizeof adapters)));
    return inputs;
}

bool run_inputs_check(json_t *now, const json_t *saved, Error *error) {
    if (!model_records_check(json_object_get(now, MODEL_RECORDS_KEY),
                             json_object_get(saved, MODEL_RECORDS_KEY), error))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach(now, key, value) {
        if (strcmp(key, MODEL_RECORDS_KEY) != 0 && !json_equal(value, json_object_get(saved, key)))
            return error_set(error, "the contents of `%s` have changed since it was saved", key);
    }
    return true;
}

bool run_model_add_tokenizer(const Job *job, const Assets *assets, const char *folder, Error *error) {
    return end_tokens_save(&assets->source, folder, error) &&
           (!assets->has_builtin_tokenizer || tokenizer_builtin_save(job->alphabet, folder, error));
}
