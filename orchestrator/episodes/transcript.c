#include "orchestrator/episodes/transcript.h"

#include "base/memory.h"

Transcript *transcripts_create(int32_t count) {
    Transcript *transcripts = NEW(Transcript, count);
    for (int32_t i = 0; i < count; i++)
        transcripts[i].messages = json_array();
    return transcripts;
}

void transcripts_free(Transcript *transcripts, int32_t count) {
    for (int32_t i = 0; transcripts && i < count; i++) {
        json_decref(transcripts[i].messages);
        json_decref(transcripts[i].prompt_messages);
        free(transcripts[i].prompt_text);
    }
    free(transcripts);
}

const json_t *transcript_calls(const Transcript *transcript) {
    const json_t *messages = transcript->messages;
    return json_object_get(json_array_get(messages, json_array_size(messages) - 1), "tool_calls");
}
