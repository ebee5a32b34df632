// A reward in a shared library.
#pragma once

#include "envs/external.h"
#include "envs/task.h"

#include "base/fail.h"

#include <baton/plugin.h>

typedef struct {
    const BatonPlugin *entry;
    void *state;
} Plugin;

// It stays loaded until the process ends.
bool plugin_open(Plugin *plugin, const External *external, Error *error);
// A number, null if the reward does not apply, or a text that says why it failed. The caller releases it.
json_t *plugin_score(const Plugin *plugin, const Attempt *attempt);
