#include "orchestrator/controller/placing/rescaling.h"

#include "base/log.h"
#include "orchestrator/controller/placing/replanning.h"
#include "orchestrator/controller/reporting/status.h"
#include "orchestrator/controller/saving.h"

// Copies a count of the command, if it has it, to a field of the job and to `overrides`.
static bool read_count(const json_t *command, const char *name, const char *key, int32_t *field,
                       json_t *overrides, Error *error) {
    enum { MOST = 1 << 16 };
    json_t *value = json_object_get(command, name);
    if (!value || json_is_null(value))
        return true;
    json_int_t count = json_integer_value(value);
    if (count < 1 || count > MOST)
        return error_set(error, "%s must be a whole number from 1 to %d", key, MOST);
    *field = (int32_t)count;
    json_object_set_new(overrides, key, json_integer(count));
    return true;
}

static bool read_stop_requests(const json_t *command, Job *stop_requests, json_t *overrides, Error *error) {
    if (!read_count(command, "workers", "workers", &stop_requests->workers, overrides, error) ||
        !read_count(command, "rollout_tp", "rollout.tp", &stop_requests->rollout.tp, overrides, error) ||
        !read_count(command, "trainer_tp", "trainer.tp", &stop_requests->trainer.tp, overrides, error) ||
        !read_count(command, "env_workers", "env.workers", &stop_requests->env.workers, overrides, error))
        return false;
    bool has_pools = stop_requests->placement.kind == JOB_PLACEMENT_POOLS;
    if (has_pools && json_object_get(overrides, "workers") &&
        stop_requests->workers != job_pool_ranks(stop_requests))
        return error_set(error,
                         "the job lists its pools, which use %d ranks: stop it, and run it with other pools",
                         job_pool_ranks(stop_requests));
    return true;
}

// The run's max_tp stays if it can, and with it the run's bits.
static bool find_plain_placement(const Controller *controller, Job *stop_requests, Placement *target,
                                 Error *error) {
    RoleConfigs configs = assets_configs(controller->setup->train->assets);
    DeviceKind device = controller->placement.pools[ROLE_TRAINER].device;
    int32_t ranks = LARGER(stop_requests->workers, controller->placement.workers);
    stop_requests->max_tp = controller->placement.max_tp;
    if (placement_make(target, stop_requests, configs, device, ranks, error))
        return true;
    stop_requests->max_tp = JOB_AUTO;
    return placement_make(target, stop_requests, configs, device, ranks, error);
}

static void note_max_tp(const Controller *controller, const Placement *target, json_t *reply) {
    if (target->max_tp == controller->placement.max_tp)
        return;
    json_object_set_new(json_object_get(reply, "overrides"), "max_tp", json_integer(target->max_tp));
    json_object_set_new(
        reply, "warning",
        json_sprintf("this layout needs max_tp %d, and the run had %d: from here on its rounding "
                     "differs from an unbroken run's",
                     target->max_tp, controller->placement.max_tp));
}

static bool needs_relaunch(const Controller *controller, const json_t *command, const Placement *target) {
    const json_t *hosts = json_object_get(command, "hosts");
    return target->workers > controller->workers.ranks || (hosts && !json_is_null(hosts));
}

static bool relaunch(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    if (!json_is_true(json_object_get(command, "can_relaunch")))
        return error_set(
            error,
            "that needs other ranks than the %d that were launched, and only a job that `baton run` "
            "launched itself can get them: stop this one, and launch it again",
            controller->workers.ranks);
    if (json_is_true(json_object_get(command, "dry_run"))) {
        json_object_set_new(reply, "would_relaunch", json_true());
        return true;
    }
    if (!saving_now(controller, error))
        return false;
    json_object_set(reply, "relaunch", json_object_get(reply, "overrides"));
    controller->is_stopping = true;
    return true;
}

static bool move_live(Controller *controller, const json_t *command, Rescale *rescale, json_t *reply,
                      Error *error) {
    const Placement *target = &rescale->target;
    bool stays = placement_equal(target, &controller->placement);
    if (json_is_true(json_object_get(command, "dry_run")))
        return stays || moving_try(controller, target, error);
    if (stays) {
        replanning_adopt(controller, rescale);
        return true;
    }
    MoveCost cost;
    if (!replanning_move(controller, rescale, &cost, error))
        return false;
    json_object_set_new(reply, "seconds", json_real(cost.seconds));
    json_object_set_new(reply, "sent_bytes", json_integer(cost.sent_bytes));
    progress_end_line(&controller->progress);
    log_info("rescaled after step %d, in %.2f s: %d workers, rollout TP %d, trainer TP %d", controller->step,
             cost.seconds, target->workers, target->pools[ROLE_ROLLOUT].mesh.tp,
             target->pools[ROLE_TRAINER].mesh.tp);
    const char *warning = json_string_value(json_object_get(reply, "warning"));
    if (warning)
        log_warning("%s", warning);
    return true;
}

bool rescaling_obey(Controller *controller, const json_t *command, json_t *reply, Error *error) {
    if (controller->is_stopping)
        return error_set(error,
                         "the job is stopping after step %d, so it cannot be rescaled; give the new layout "
                         "to the `baton run` that resumes it, or rescale that",
                         controller->step);
    if (controller->step == controller->job->steps)
        return error_set(error, "the job has no step left to run");
    Job stop_requests = controller->stop_requests;
    if (stop_requests.placement.kind != JOB_PLACEMENT_POOLS)
        stop_requests.workers = controller->placement.workers;
    json_t *overrides = json_object();
    json_object_set_new(reply, "overrides", overrides);
    Placement plain;
    if (!read_stop_requests(command, &stop_requests, overrides, error) ||
        !find_plain_placement(controller, &stop_requests, &plain, error))
        return false;
    bool relaunches = needs_relaunch(controller, command, &plain);
    Rescale rescale = {.target = plain}; // a new launch plans for itself
    if (!relaunches)
        replanning_propose(&rescale, controller, &stop_requests, plain);
    json_object_set_new(reply, "placement", status_of_placement(&rescale.target));
    replanning_describe(&rescale, reply);
    note_max_tp(controller, &rescale.target, reply);
    bool ok = relaunches ? relaunch(controller, command, reply, error)
                         : move_live(controller, command, &rescale, reply, error);
    if (ok && !json_is_true(json_object_get(command, "dry_run"))) {
        controller->stop_requests = stop_requests;
        if (json_object_get(overrides, "env.workers"))
            workers_resize_environments(&controller->workers, stop_requests.env.workers);
    }
    rescale_free(&rescale);
    return ok;
}
