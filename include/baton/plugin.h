// A reward for Baton, written in C or in any language that can export a C symbol.
//
//     cc -shared -fPIC -o reward.so reward.c
//     env: {rewards: [{type: plugin, path: reward.so, options: {...}}]}
//
// Each environment worker is a process that loads the library and calls it from one thread. A crash or a
// call that outlasts env.timeout fails that sample, and the worker is replaced.
#ifndef BATON_PLUGIN_H
#define BATON_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Later versions only add fields to the ends of these structs, and Baton loads plug-ins of earlier ones.
#define BATON_PLUGIN_VERSION 1

// UTF-8. A NUL that `size` does not count ends it.
typedef struct {
    const char *data;
    size_t size;
} BatonText;

// It lasts for one call.
typedef struct {
    BatonText prompt;     // as the model saw it
    BatonText completion; // without special tokens
    BatonText answer;     // empty if the row has none
    BatonText row;        // as JSON; "null" for a built-in task
    const int32_t *completion_ids;
    size_t completion_length;
} BatonSample;

typedef enum {
    BATON_OK = 0,
    BATON_NOT_APPLICABLE = 1, // the reward has nothing to say about this sample
    BATON_FAILED = 2,
} BatonStatus;

// Where a function that fails may say why.
typedef struct {
    char message[512];
} BatonError;

typedef struct {
    uint32_t version; // BATON_PLUGIN_VERSION
    // Optional. `options` is the job's, as a JSON object. A failure stops the job before any work. The state
    // lives until the process is ended.
    BatonStatus (*open)(const char *options, void **state, BatonError *error);
    BatonStatus (*score)(void *state, const BatonSample *sample, double *reward, BatonError *error);
} BatonPlugin;

// A plug-in defines this.
__attribute__((visibility("default"))) extern const BatonPlugin baton_plugin;

#ifdef __cplusplus
}
#endif

#endif
