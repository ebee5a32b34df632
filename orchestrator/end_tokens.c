#include "orchestrator/end_tokens.h"

#include "text/conversation.h"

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
}
