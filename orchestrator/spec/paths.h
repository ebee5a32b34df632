// The paths that a job names.
#pragma once

// An absolute path without "." or "..", which need not exist. A leading "~" is the home folder. A relative
// `path` starts at `folder`, and a relative `folder` at the current one. The caller frees the result.
char *path_absolute(const char *folder, const char *path);
