// What a run's folder keeps of failures: why the job ended, and samples whose rewards failed. None of it is
// worth a further failure, so what cannot be written is left out.
#pragma once

#include <jansson.h>

// From here on the last message of this process, or of its child, goes to the run's folder. Of all of a
// launch's processes, the first to fail gives the cause.
void failure_log_open(const char *run);
// A new run has no folder at first, and by the time of a failure its name may be another run's. So each
// process calls this once the folder is there.
void failure_log_hold(const char *run);
// For a launch that has begun its work: the run has not failed.
void failure_log_begin(void);
// With the job's exit status.
void failure_log_close(int status);

// Appends a line, which it takes over, and returns the path of the file. NULL if it was not written.
const char *failure_log_append(json_t *line);

// Why the run's last launch failed, as a text for the caller to release. NULL if it did not.
json_t *failure_log_read_cause(const char *run);
