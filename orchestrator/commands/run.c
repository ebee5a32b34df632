#include "orchestrator/commands/commands.h"

#include "base/integers.h"
#include "base/log.h"
#include "comm/world.h"
#include "orchestrator/launcher.h"
#include "orchestrator/outline.h"
#include "orchestrator/rank.h"

static int ranks_to_launch(const Job *job) {
    if (job->max_workers != JOB_AUTO)
        return job->max_workers;
    int devices = outline_device(job->device) == DEVICE_CUDA ? device_gpu_count() : 1;
    return LARGER(devices, placement_least_ranks(job));
}

int command_run(int argc, char **argv) {
    if (world_is_launched())
        return rank_run(argv[2], argv + 3, argc - 3);
    Job job;
    Error error;
    if (!job_load(&job, argv[2], argv + 3, argc - 3, &error))
        return log_bad_input(&error);
    int ranks = ranks_to_launch(&job);
    job_free(&job);
    return launcher_run(ranks, argc, argv);
}
