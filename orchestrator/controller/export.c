#include "orchestrator/controller/export.h"

#include "base/log.h"
#include "orchestrator/store/run_export.h"

void export_model(Run *run) {
    run_folder_check(run->setup->folder);
    if (run->job->export.dtype == JOB_EXPORT_NONE)
        return;
    run_enter(run, RUN_EXPORTING);
    bool sampler_rounded = run_sampler_rounded(run->job->output, run->step);
    char *folder = run_export_folder(run->job->output);
    for (ExportStage stage = 0; stage < EXPORT_STAGES; stage++) {
        workers_ask_role(&run->workers, &(Message){MESSAGE_EXPORT, .role = ROLE_TRAINER,
                                                   .export = {stage, sampler_rounded}});
        Error error;
        bool failed = workers_wait(&run->workers, &error).failed;
        run_folder_check(run->setup->folder); // a stage may take minutes
        if (failed) {
            export_folder_abandon(folder);
            fatal("the model was not exported: %s", error.message);
        }
    }
    log_info("the trained model is in %s", folder);
    free(folder);
}
