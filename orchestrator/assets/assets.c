#include "orchestrator/assets/assets.h"

#include "model/architecture.h"
#include "orchestrator/assets/end_tokens.h"

bool assets_open_tokenizer(Assets *assets, const char *alphabet, Error *error) {
    const ModelSource *source = &assets->source;
    assets->has_builtin_tokenizer = source->random && !(source->folder && tokenizer_is_in(source->folder));
    if (!assets->has_builtin_tokenizer) {
        if (alphabet)
            return error_set(error, "%s: `alphabet` is only for random weights with no tokenizer files",
                             source->folder);
        assets->tokenizer = tokenizer_load(source->folder, error);
        return assets->tokenizer && chat_template_load(&assets->chat, source->folder, error);
    }
    assets->tokenizer = tokenizer_builtin(alphabet, error);
    if (assets->tokenizer && tokenizer_size(assets->tokenizer) > source->config.vocab)
        return error_set(error,
                         "the built-in tokenizer has %d tokens, but the model's vocab_size is %d: raise "
                         "vocab_size, or set a shorter `alphabet`",
                         tokenizer_size(assets->tokenizer), source->config.vocab);
    return assets->tokenizer != NULL;
}

bool assets_open_source(ModelSource *source, JobModel model, bool random_weights, Error *error) {
    ModelSource opened;
    if (!(model.config ? model_source_from_config(&opened, model.config, error)
                       : model_source_open(&opened, model.name, random_weights, error)))
        return false;
    *source = opened;
    return true;
}

bool assets_open(Assets *assets, JobModel model, bool random_weights, const char *alphabet, Error *error) {
    *assets = (Assets){0};
    if (!assets_open_source(&assets->source, model, random_weights, error))
        return model.config && error_wrap(error, "model");
    if (assets->source.config.value_head)
        return error_set(error, "%s is a sequence classifier, which can only be a reward model or a critic",
                         model.name ? model.name : "model");
    if (!assets_open_tokenizer(assets, alphabet, error))
        return false;
    // The built-in tokenizer is only a stand-in, so a config's own ids leave no place for its end token.
    if (!assets->has_builtin_tokenizer || assets->source.eos_ids.count == 0)
        end_tokens_add_from_text(&assets->source, assets->tokenizer, assets->chat);
    return true;
}

void assets_close(Assets *assets) {
    chat_template_free(assets->chat);
    if (assets->tokenizer)
        tokenizer_free(assets->tokenizer);
    if (assets->source.config_json)
        model_source_close(&assets->source);
    for (Role role = 0; role < ROLE_COUNT; role++) {
        if (assets->of_role[role])
            assets_close(assets->of_role[role]);
        free(assets->of_role[role]);
    }
    *assets = (Assets){0};
}

bool assets_check_ids(const Assets *assets, const TokenList *ids, Error *error) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] >= assets->source.config.vocab)
            return error_set(error, "the tokenizer gives the id %d, but the model's vocab_size is %d",
                             ids->items[i], assets->source.config.vocab);
    return true;
}

bool assets_check_device(const Assets *assets, Role role, DeviceKind kind, Error *error) {
    if (kind == DEVICE_CPU || model_check_gpu(&assets_source(assets, role)->config, error))
        return true;
    return assets->of_role[role] && error_wrap(error, "%s.model", role_names[role]);
}
