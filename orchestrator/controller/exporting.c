#include "orchestrator/controller/exporting.h"

#include "base/log.h"
#include "orchestrator/store/run_export.h"

static bool take_stage(Workers *workers, const Message *request, Error *error) {
    for (int32_t replica = 0; replica < workers_replicas(workers, ROLE_TRAINER); replica++)
        workers_ask_replica(workers, ROLE_TRAINER, replica, request);
    bool ok = true;
    for (Message answer; workers_next(workers, &answer); message_free(&answer))
        if (ok && answer.outcome != EXIT_DONE)
            ok = error_set(error, "rank %d: %.*s", answer.from.rank, (int)answer.payload.size,
                           (const char *)answer.payload.data);
    return ok;
}

void exporting_run(Controller *controller) {
    const char *run = controller->job->output;
    controller_enter(controller, "export");
    Message request = {MESSAGE_EXPORT, .active = run_sampler_rounded(run, controller->step)};
    char *folder = run_export_folder(run);
    Error error;
    for (request.step = 0; request.step < EXPORT_STAGES; request.step++) {
        bool ok = take_stage(&controller->workers, &request, &error);
        run_folder_check(controller->setup->folder); // a stage may take minutes
        if (ok)
            continue;
        export_folder_abandon(folder);
        fatal("the model was not exported: %s", error.message);
    }
    log_info("the trained model is in %s", folder);
    free(folder);
}
