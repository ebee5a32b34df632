// How the settings of a job differ from those that its run had. Settings are those of job_public_settings.
#pragma once

#include "base/fail.h"

#include <jansson.h>

// An array with an object {key, from, to} for each innermost value that differs. The caller releases it.
json_t *changes_find(json_t *before, json_t *after);

const char *change_key(const json_t *change);
// As in "seed from 0 to 1". The caller frees it.
char *change_describe(const json_t *change);

// Whether a resumed run could not honour it.
bool change_is_refused(const json_t *change);
// False for how the work is laid out, saved and watched.
bool change_bears_on_results(const json_t *change);
// Whether it names another file for data, a reward or a tool.
bool change_is_of_path(const json_t *change);
// Whether it is to the word that the setting has by default.
bool change_is_to_default(const json_t *change);
