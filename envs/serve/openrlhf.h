// The bodies of OpenRLHF's protocol for rewards over HTTP.
#pragma once

#include "base/buffer.h"

#include <jansson.h>

// For a `score` of one sample. The caller frees it.
char *openrlhf_write_query(const json_t *request);
// The `values` and `extras` of a result, for the caller to release. NULL if the reply has no reward.
json_t *openrlhf_read_reply(const char *body, size_t size, Error *error);
