#include "orchestrator/assets/assets.h"

#include "base/integers.h"
#include "model/architecture.h"
#include "orchestrator/assets/end_tokens.h"
#include "orchestrator/spec/lora.h"
#include "text/dialogue/harmony.h"
#include "text/dialogue/turn.h"

#include <string.h>

static bool open_tokenizer(Assets *assets, const char *alphabet, Error *error) {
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

// A failure leaves the source as it was.
static bool open_source(ModelSource *source, JobModel model, bool random_weights, Error *error) {
    ModelSource opened;
    if (!(model.config ? model_source_from_config(&opened, model.config, error)
                       : model_source_open(&opened, model.name, random_weights, error)))
        return false;
    *source = opened;
    return true;
}

bool assets_open(Assets *assets, JobModel model, bool random_weights, const char *alphabet, Error *error) {
    *assets = (Assets){0};
    if (!open_source(&assets->source, model, random_weights, error))
        return model.config && error_wrap(error, "model");
    if (assets->source.config.value_head)
        return error_set(error, "%s is a sequence classifier, which can only be a reward model or a critic",
                         model.name ? model.name : "model");
    if (!open_tokenizer(assets, alphabet, error))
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

static bool same_tokens(const Tokenizer *ours, const Tokenizer *theirs, Error *error) {
    for (int32_t id = 0; id < SMALLER(tokenizer_size(ours), tokenizer_size(theirs)); id++) {
        size_t our_size, their_size;
        const char *our = tokenizer_bytes(ours, id, &our_size),
                   *their = tokenizer_bytes(theirs, id, &their_size);
        if (our_size != their_size || (our_size > 0 && memcmp(our, their, our_size) != 0))
            return error_set(error, "its tokenizer is not the job's: they differ at the id %d", id);
    }
    return true;
}

// It reads the ids that the policy sampled, spare rows among them. It gains the end tokens of its own
// tokenizer and template.
static bool reads_policy_ids(const Assets *assets, ModelSource *source, Error *error) {
    if (source->config.vocab < assets->source.config.vocab)
        return error_set(error, "its vocab_size is %d, and the job's model may sample any of %d ids",
                         source->config.vocab, assets->source.config.vocab);
    if (!source->folder || !tokenizer_is_in(source->folder))
        return true;
    Tokenizer *theirs = tokenizer_load(source->folder, error);
    ChatTemplate *chat = NULL;
    bool ok = theirs && same_tokens(assets->tokenizer, theirs, error) &&
              chat_template_load(&chat, source->folder, error);
    if (ok)
        end_tokens_add_from_text(source, theirs, chat);
    chat_template_free(chat);
    tokenizer_free(theirs);
    return ok;
}

static bool open_value_model(Assets *own, const Assets *assets, const Job *job, Role role,
                             bool random_weights, Error *error) {
    const JobModel *named = job_role_model(job, role);
    bool ok = named ? open_source(&own->source, *named, random_weights, error) &&
                          reads_policy_ids(assets, &own->source, error)
                    : open_source(&own->source, job->model, assets->source.random, error);
    if (ok)
        model_source_add_value_head(&own->source);
    return ok;
}

static bool open_language_model(Assets *own, const Assets *assets, const Job *job, Role role,
                                bool random_weights, Error *error) {
    if (!open_source(&own->source, *job_role_model(job, role), random_weights, error))
        return false;
    if (own->source.config.value_head)
        return error_set(error, "it is a sequence classifier, and a %s must be a language model",
                         role_names[role]);
    // It answers prompts in the policy's template.
    for (size_t i = 0; i < assets->source.eos_ids.count; i++)
        end_tokens_add(&own->source, assets->source.eos_ids.items[i]);
    return reads_policy_ids(assets, &own->source, error);
}

// So that a template that cannot render a conversation stops the job before any work.
static bool try_template(const ChatTemplate *chat, Error *error) {
    json_t *messages = json_pack("[{s:s, s:s}, {s:s, s:s}]", "role", "user", "content", "1 + 1?", "role",
                                 "assistant", "content", "2");
    Buffer text = {0};
    bool ok = chat_template_render(chat, messages, NULL, false, NULL, &text, error);
    buffer_free(&text);
    json_decref(messages);
    return ok;
}

static bool open_classifier(Assets *own, const Assets *assets, const Job *job, Role role, bool random_weights,
                            Error *error) {
    (void)assets;
    JobModel model = *job_role_model(job, role);
    if (!open_source(&own->source, model, random_weights, error))
        return false;
    if (!own->source.config.value_head)
        return error_set(error, "it is a language model, and a reward model must be a sequence classifier, "
                                "such as LlamaForSequenceClassification");
    if (!open_tokenizer(own, model.config ? job->alphabet : NULL, error))
        return false;
    if (own->chat && !getenv("SOURCE_DATE_EPOCH"))
        chat_template_set_time(own->chat, ASSETS_TEMPLATE_TIME);
    if (own->chat && !try_template(own->chat, error))
        return false;
    return tokenizer_size(own->tokenizer) <= own->source.config.vocab ||
           error_set(error, "its tokenizer has %d tokens, but its vocab_size is %d",
                     tokenizer_size(own->tokenizer), own->source.config.vocab);
}

// Rewards get a completion without its special tokens, but some must see where its reasoning ends.
static void keep_reasoning_tags(Tokenizer *tokenizer, const Job *job) {
    for (int32_t i = 0; i < job->env.rewards.count; i++) {
        if (reward_needs_reasoning_tags(&job->env.rewards.items[i], job->task.kind)) {
            tokenizer_make_ordinary(tokenizer, THINK_OPENER);
            tokenizer_make_ordinary(tokenizer, THINK_CLOSER);
            tokenizer_make_ordinary(tokenizer, THINK_BRACKET_OPENER);
            tokenizer_make_ordinary(tokenizer, THINK_BRACKET_CLOSER);
            harmony_keep_tags(tokenizer);
        }
    }
}

bool assets_open_roles(Assets *assets, const Job *job, bool random_weights, Error *error) {
    static __typeof__(open_classifier) *const openers[] = {[MODEL_LANGUAGE] = open_language_model,
                                                           [MODEL_VALUE] = open_value_model,
                                                           [MODEL_CLASSIFIER] = open_classifier};
    keep_reasoning_tags(assets->tokenizer, job);
    model_source_add_adapters(&assets->source, job_lora(job));
    for (Role role = 0; role < ROLE_COUNT; role++) {
        RoleModel kind = role_table[role].model;
        if (kind == MODEL_POLICY || !job_needs_role(job, role) ||
            (kind != MODEL_VALUE && !job_role_model(job, role)))
            continue;
        assets->of_role[role] = NEW(Assets, 1);
        if (!openers[kind](assets->of_role[role], assets, job, role, random_weights, error))
            return error_wrap(error, "%s.model", role_names[role]);
    }
    return true;
}

const ModelSource *assets_source(const Assets *assets, Role role) {
    return &(assets->of_role[role] ? assets->of_role[role] : assets)->source;
}

RoleConfigs assets_configs(const Assets *assets) {
    RoleConfigs configs;
    for (Role role = 0; role < ROLE_COUNT; role++)
        configs.of[role] = &assets_source(assets, role)->config;
    return configs;
}
