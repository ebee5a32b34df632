#include "orchestrator/commands/commands.h"

#include "comm/world.h"
#include "orchestrator/failure_log.h"
#include "orchestrator/job/job.h"
#include "orchestrator/operator/operator.h"
#include "orchestrator/rank.h"
#include "orchestrator/supervisor/notes.h"
#include "orchestrator/supervisor/supervisor.h"

static int run_job(const char *path, char *const *overrides, int count) {
    if (!world_is_launched())
        return supervisor_run(path, overrides, count);
    operator_hold_signal();
    notes_open();
    return rank_run(path, overrides, count);
}

int command_run(int argc, char **argv) {
    Job job;
    // A job that cannot be read is refused further on, where ranks can agree on one message.
    if (job_load(&job, argv[2], argv + 3, argc - 3, &(Error){0})) {
        failure_log_open(job.output);
        job_free(&job);
    }
    int status = run_job(argv[2], argv + 3, argc - 3);
    failure_log_close(status);
    return status;
}
