// Runs one command to its end, within a deadline and a limit on output.
#pragma once

#include "base/buffer.h"
#include "base/words.h"
#include "envs/builtin/span.h"

#include <sys/types.h>

// The child's descriptors. It reads those that `Command.inputs` fills, and writes the others.
enum {
    CHANNEL_INPUT,
    CHANNEL_OUTPUT,
    CHANNEL_ERRORS,
    CHANNEL_REQUEST,
    CHANNEL_REPORT,
    CHANNEL_FILTER,
    CHANNEL_BUNDLE,
    CHANNEL_INPUT_COPY,
    CHANNELS
};

typedef struct {
    char *const *words, *const *environment; // NULL ends each
    const char *folder;                      // NULL for the caller's
    uid_t user;                              // 0 for the caller's
    TextSpan inputs[CHANNELS];
    size_t max_output; // of each channel
    double deadline;
} Command;

typedef struct {
    int status; // as a shell gives it: 128 + N after signal N
    bool late, overflowed;
    Buffer outputs[CHANNELS];
} Outcome;

// The command leads a session of its own, whose process group is killed at the end. Free the outcome either
// way.
bool process_run(const Command *command, Outcome *outcome, Error *error);
void outcome_free(Outcome *outcome);
