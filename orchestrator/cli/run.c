#include "orchestrator/cli/commands.h"

#include "comm/world.h"
#include "orchestrator/control/operator.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/rank/rank.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/store/failure_log.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/supervisor/supervisor.h"

static int run_job(const char *path, char *const *overrides, int count) {
    if (!world_is_launched())
        return supervisor_run(path, overrides, count);
    operator_hold_signal();
    rank_events_open();
    return rank_run(path, overrides, count);
}

static int run_and_keep_failure(const char *path, char *const *overrides, int count) {
    Job job;
    // A job that cannot be read is refused further on, where ranks can agree on one message.
    if (job_load(&job, path, overrides, count, &(Error){0})) {
        job_remember_secrets(&job);
        failure_log_open(job.output);
        job_free(&job);
    }
    int status = run_job(path, overrides, count);
    failure_log_close(status);
    return status;
}

int command_run(int argc, char **argv) {
    Words overrides = {0};
    char *output = run_folder_own_output(argv[2]);
    if (output)
        PUSH(&overrides, output);
    for (int i = 3; i < argc; i++)
        PUSH(&overrides, string_clone(argv[i]));
    int status = run_and_keep_failure(argv[2], overrides.items, (int)overrides.count);
    words_free(&overrides);
    return status;
}
