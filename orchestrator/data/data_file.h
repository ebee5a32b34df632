// Opens rows wherever they are, and in any format: a path or a URL, and text or Parquet.
#pragma once

#include "text/dataset.h"

// `python` is the job's setting, and `keys` are as in DatasetHints. Either may be NULL. NULL on failure.
Dataset *data_file_open(const char *location, const char *python, const char *const *keys, Error *error);

// How messages name it: a URL loses its password and its query, which may be secret. The caller frees it.
char *data_file_label(const char *location);
