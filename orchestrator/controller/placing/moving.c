#include "orchestrator/controller/placing/moving.h"

static bool ask_all_ranks(Workers *workers, const Placement *target, bool only_try, int64_t *sent_bytes,
                          Error *error) {
    REQUIRE(target->workers <= workers->ranks);
    Buffer packed = {0};
    placement_pack(target, &packed);
    Message request = {MESSAGE_MOVE, .outcome = only_try, .payload = {packed.data, packed.size}};
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        workers_ask(workers, (Address){PARTY_WORKER, rank}, &request);
    buffer_free(&packed);
    bool ok = true;
    for (Message answer; workers_next(workers, &answer); message_free(&answer)) {
        *sent_bytes = answer.sent_bytes;
        if (answer.outcome)
            ok = error_set(error, "%.*s", (int)answer.payload.size, (const char *)answer.payload.data);
    }
    return ok;
}

bool moving_try(Controller *controller, const Placement *target, Error *error) {
    controller_enter(controller, "rescale");
    return ask_all_ranks(&controller->workers, target, true, &(int64_t){0}, error);
}

bool moving_go(Controller *controller, const Placement *target, MoveCost *cost, Error *error) {
    controller_enter(controller, "rescale");
    if (!ask_all_ranks(&controller->workers, target, false, &cost->sent_bytes, error))
        return false;
    Placement next = placement_clone(target);
    placement_free(&controller->placement);
    controller->placement = next;
    collector_forget_replicas(&controller->training);
    collector_forget_replicas(&controller->evaluation);
    if (controller->gate.workers)
        collector_forget_replicas(&controller->gate);
    cost->seconds = controller_enter(controller, "recording");
    return true;
}
