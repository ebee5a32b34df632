// What a multi-turn episode's tokens say, and what happened on its way.
#pragma once

#include "rollout/parking.h"

#include <jansson.h>

typedef struct {
    int64_t calls, failed_calls;
    int64_t malformed;     // turns whose calls could not be read
    int64_t unanswered;    // turns whose calls met a limit, so that the model saw no reply
    int64_t cut_replies;   // observations among them
    int64_t quoted_tokens; // see text/dialogue/quoting.h
    double seconds;        // spent waiting for tools
    ParkingCounts parking; // what its sampler reported with it, which may be about other episodes
} TurnCounts;

typedef struct {
    json_t *messages; // all after the prompt, as TRL gives them to a reward: assistant, tool, assistant...
    // The prompt with the environment's observation. Both are NULL if there was none.
    json_t *prompt_messages;
    char *prompt_text;
    int32_t turn_start; // where the newest turn begins in the completion
    double called_at;
    TurnCounts counts;
} Transcript;

Transcript *transcripts_create(int32_t count);
// NULL is fine.
void transcripts_free(Transcript *transcripts, int32_t count);

// The calls of its last message, or NULL if that makes none.
const json_t *transcript_calls(const Transcript *transcript);
