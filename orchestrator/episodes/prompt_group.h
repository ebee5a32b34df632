// One prompt's group of episodes, from when it is admitted until it has been trained on.
#pragma once

#include "base/episode.h"
#include "envs/scores.h"
#include "orchestrator/data/prompts.h"
#include "orchestrator/episodes/transcript.h"

// What a group was sampled for. It tells the messages of collectors apart.
typedef enum { CHANNEL_TRAIN, CHANNEL_EVAL, CHANNEL_GATE, CHANNELS } Channel;

typedef enum {
    STAGE_READY,   // for a sampler
    STAGE_OPENING, // its environment is being reset
    STAGE_SAMPLING,
    STAGE_CALLING, // its tools are at work
    STAGE_REWARDING,
    STAGE_DONE,
} Stage;

typedef struct {
    const Prompts *source;
    int64_t position; // among the source's prompts
    int64_t tag;      // of its requests to environments
    Prompt prompt;
    int32_t count;
    Episode *episodes;       // [count]
    Stage *stages;           // [count]
    Scores *scores;          // [count]
    Transcript *transcripts; // [count], or NULL in a job without tools
    int32_t replica;         // that samples it, or -1
    int32_t env_rank;        // that holds its environment objects, or -1
    bool is_settled;         // every episode is done, and the collector has counted that
    bool is_given;           // its completions come from the data, as in sft
    bool is_dropped;         // by dynamic sampling
    bool fails_gate;         // the teacher could not answer its prompt
} PromptGroup;

// It takes over the prompt, which is the one at that position.
PromptGroup *prompt_group_create(const Prompts *source, int64_t position, Prompt prompt, int32_t count);
// Whoever has taken its episodes sets them to NULL first.
void prompt_group_free(PromptGroup *group);

// The text of an episode that has ended, which the caller frees.
Buffer prompt_group_completion(const PromptGroup *group, int32_t index);
// How many of its episodes are at a stage.
int32_t prompt_group_count(const PromptGroup *group, Stage stage);
