// A MESSAGE_SCORE. It holds only tokens and the prompt: decoding samples and writing each reward's call is
// left to the rank that gets it, since rank 0 could not keep up with a large job's samples.
#pragma once

#include "envs/reward_calls.h"
#include "orchestrator/rpc/messages.h"
#include "orchestrator/spec/job.h"

// Its payload. `scores` are any sample's. `dialogues`, which this takes over, is NULL in a job without tools,
// or else has a reward_request_dialogue for each episode.
Buffer reward_request_pack(const Job *job, const Prompt *prompt, const Scores *scores, json_t *dialogues);
// The arguments are as in a ScoreSample.
json_t *reward_request_dialogue(const json_t *messages, const json_t *prompt_messages, const char *prompt);

// Turns one that was received into the MESSAGE_CALLS that it stands for.
void reward_request_expand(Message *message, const Job *job, const Tokenizer *tokenizer);

// Appends a sample's text as rewards see it: without special tokens, and without its end token.
void reward_request_text(const Tokenizer *tokenizer, const Episode *episode, Buffer *text);
