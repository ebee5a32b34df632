#include "orchestrator/controller/placing/moving.h"

static Message ask_all_ranks(Run *run, const Placement *target, bool is_dry_run, Error *error) {
    Workers *workers = &run->workers;
    REQUIRE(target->workers <= workers->ranks);
    run_enter(run, RUN_RESCALING);
    Buffer packed = {0};
    placement_pack(target, &packed);
    workers_ask_ranks(
        workers, workers->ranks,
        &(Message){MESSAGE_RESCALE, .rescale = {is_dry_run}, .payload = {packed.data, packed.size}});
    buffer_free(&packed);
    return workers_wait(workers, error);
}

bool moving_check(Placing *placing, const Placement *target, Error *error) {
    return !ask_all_ranks(placing->run, target, true, error).failed;
}

bool moving_apply(Placing *placing, const Placement *target, MoveCost *cost, Error *error) {
    Run *run = placing->run;
    Message reply = ask_all_ranks(run, target, false, error);
    if (reply.failed)
        return false;
    Placement next = placement_clone(target);
    placement_free(&run->placement);
    run->placement = next;
    run->workers.rescales++;
    collector_follow_placement(placing->collector);
    *cost = (MoveCost){run_enter(run, RUN_RECORDING), reply.rescaled.sent_bytes};
    return true;
}
