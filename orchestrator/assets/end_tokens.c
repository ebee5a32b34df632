#include "orchestrator/assets/end_tokens.h"

#include "base/json_values.h"
#include "model/files/disk.h"
#include "model/files/folder.h"
#include "text/conversation.h"
#include "text/dialogue/harmony.h"

void end_tokens_add(ModelSource *source, int32_t id) {
    for (size_t i = 0; i < source->eos_ids.count; i++)
        if (source->eos_ids.items[i] == id)
            return;
    if (id >= 0 && id < source->config.vocab)
        PUSH(&source->eos_ids, id);
}

void end_tokens_add_from_text(ModelSource *source, const Tokenizer *tokenizer, const ChatTemplate *chat) {
    end_tokens_add(source, tokenizer_eos(tokenizer));
    end_tokens_add(source, conversation_turn_end(chat, tokenizer, false));
    end_tokens_add(source, conversation_turn_end(chat, tokenizer, true));
    end_tokens_add(source, conversation_early_turn_end(chat, tokenizer));
    end_tokens_add(source, harmony_call_token(tokenizer));
}

bool end_tokens_save(const ModelSource *source, const char *folder, Error *error) {
    // As in transformers, config.json stands in for a missing generation config. Adapters may have neither.
    const char *name = folder_holds(folder, GENERATION_FILE) ? GENERATION_FILE : CONFIG_FILE;
    int32_t count = (int32_t)source->eos_ids.count;
    if (count == 0 || !folder_holds(folder, name))
        return true;
    char *path = path_join(folder, name);
    json_t *config = disk_read_json(path, error), *stored = json_object_get(config, "eos_token_id");
    json_t *list = json_ids(source->eos_ids.items, count), *ids = count == 1 ? json_array_get(list, 0) : list;
    bool ok = config != NULL;
    if (ok && !json_equal(stored, ids) && !json_equal(stored, list)) {
        json_object_set(config, "eos_token_id", ids);
        ok = disk_write_json(folder, name, config, error);
    }
    json_decref(list);
    json_decref(config);
    free(path);
    return ok;
}
