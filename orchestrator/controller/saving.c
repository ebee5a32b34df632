#include "orchestrator/controller/saving.h"

#include <string.h>

void saving_resume(Controller *controller) {
    const json_t *position = json_object_get(controller->setup->saved_state, "position");
    controller->training.position = position ? json_integer_value(position)
                                             : (int64_t)controller->step * controller->job->rollout.prompts;
    controller->saved_step = controller->step > 0 ? controller->step : -1;
}

static void save(Controller *controller) {
    controller_enter(controller, "checkpoint");
    run_folder_sync(controller->setup->folder);
    char *state = string_format("{\"position\": %lld}", (long long)controller->training.position);
    crew_call_trainers(&controller->crew,
                       &(Message){MESSAGE_SAVE, .step = controller->step, .payload = {state, strlen(state)}});
    free(state);
    controller->saved_step = controller->step;
}

void saving_if_due(Controller *controller) {
    int32_t every = controller->job->checkpoint.every;
    if (every > 0 && controller_is_due(controller, every))
        save(controller);
}

bool saving_now(Controller *controller, Error *error) {
    (void)error;
    if (controller->saved_step != controller->step)
        save(controller);
    return true;
}
