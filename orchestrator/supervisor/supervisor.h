// What `baton run` does outside mpirun: it launches the job, and launches it again after a loss, or to
// grow past the launched ranks.
#pragma once

// Returns the exit status. Call it with no other threads or children.
int supervisor_run(const char *job_path, char *const *overrides, int override_count);
