// Where downloaded and converted data files are kept. Jobs share it, and anything in it may be deleted
// between them.
#pragma once

#include "base/fail.h"

#include <jansson.h>

// Sets `*path` to a copy of `url` that is as new as the server's, or, with a warning, to an earlier copy if
// the server does not answer. The caller frees it, after a failure too.
bool cache_download(const char *url, const char *label, char **path, Error *error);

// The same for the rows of a Parquet file, as JSONL. `python` is the job's setting. `*types` are its columns'
// (see text/data/arrow.h), which the caller releases.
bool cache_parquet(const char *parquet, const char *python, char **path, json_t **types, Error *error);
