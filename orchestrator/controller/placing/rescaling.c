#include "orchestrator/controller/placing/rescaling.h"

#include "base/log.h"
#include "orchestrator/controller/placing/replanning.h"
#include "orchestrator/controller/reporting/status.h"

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

static bool read_layout(const json_t *command, Job *requested, json_t *overrides, Error *error) {
    if (!read_count(command, "workers", "workers", &requested->workers, overrides, error) ||
        !read_count(command, "rollout_tp", "rollout.tp", &requested->rollout.tp, overrides, error) ||
        !read_count(command, "trainer_tp", "trainer.tp", &requested->trainer.tp, overrides, error) ||
        !read_count(command, "trainer_cp", "trainer.cp", &requested->trainer.cp, overrides, error) ||
        !read_count(command, "env_workers", "env.workers", &requested->env.workers, overrides, error))
        return false;
    json_t *shards = json_object_get(command, "shard_weights");
    if (json_is_boolean(shards)) {
        requested->trainer.shard_weights = json_is_true(shards);
        json_object_set(overrides, "trainer.shard_weights", shards);
    }
    bool has_pools = requested->placement.kind == JOB_PLACEMENT_POOLS;
    if (has_pools && json_object_get(overrides, "workers") && requested->workers != job_pool_ranks(requested))
        return error_set(error,
                         "the job lists its pools, which use %d ranks: stop it, and run it with other pools",
                         job_pool_ranks(requested));
    return true;
}

static bool find_plain_placement(const Placing *placing, const Job *requested, Placement *target,
                                 Error *error) {
    RoleConfigs configs = assets_configs(placing->run->setup->train->assets);
    DeviceKind device = placing->run->placement.pools[ROLE_TRAINER].device;
    int32_t ranks = LARGER(requested->workers, placing->run->placement.workers);
    return placement_make(target, requested, configs, device, ranks, error);
}

static bool needs_relaunch(const Placing *placing, const json_t *command, const Placement *target) {
    const json_t *hosts = json_object_get(command, "hosts");
    return target->workers > placing->run->workers.ranks || (hosts && !json_is_null(hosts));
}

static bool relaunch(Placing *placing, const json_t *command, json_t *reply, Error *error) {
    if (!json_is_true(json_object_get(command, "can_relaunch")))
        return error_set(
            error,
            "that needs other ranks than the %d that were launched, and only a job that `baton run` "
            "launched itself can get them: stop this one, and launch it again",
            placing->run->workers.ranks);
    if (json_is_true(json_object_get(command, "dry_run"))) {
        json_object_set_new(reply, "would_relaunch", json_true());
        return true;
    }
    if (!checkpointer_save_now(placing->checkpointer, error))
        return false;
    json_object_set(reply, "relaunch", json_object_get(reply, "overrides"));
    placing->run->is_stopping = true;
    return true;
}

static bool move_live(Placing *placing, const json_t *command, Rescale *rescale, json_t *reply,
                      Error *error) {
    const Placement *target = &rescale->advice.placement;
    bool stays = placement_equal(target, &placing->run->placement);
    if (json_is_true(json_object_get(command, "dry_run")))
        return stays || moving_check(placing, target, error);
    if (stays) {
        replanning_adopt(placing, rescale);
        return true;
    }
    MoveCost cost;
    if (!replanning_move(placing, rescale, &cost, error))
        return false;
    json_object_set_new(reply, "seconds", json_real(cost.seconds));
    json_object_set_new(reply, "sent_bytes", json_integer(cost.sent_bytes));
    log_info("rescaled after step %d, in %.2f s: %d workers, rollout TP %d, trainer TP %d",
             placing->run->step, cost.seconds, target->workers, target->pools[ROLE_ROLLOUT].mesh.tp,
             target->pools[ROLE_TRAINER].mesh.tp);
    return true;
}

bool rescaling_obey(Placing *placing, const json_t *command, json_t *reply, Error *error) {
    if (placing->run->is_stopping)
        return error_set(error,
                         "the job is stopping after step %d, so it cannot be rescaled; give the new layout "
                         "to the `baton run` that resumes it, or rescale that",
                         placing->run->step);
    if (placing->run->step == placing->run->job->steps)
        return error_set(error, "the job has no step left to run");
    Job requested = placing->requested;
    if (requested.placement.kind != JOB_PLACEMENT_POOLS)
        requested.workers = placing->run->placement.workers;
    json_t *overrides = json_object();
    json_object_set_new(reply, "overrides", overrides);
    Placement plain;
    if (!read_layout(command, &requested, overrides, error) ||
        !find_plain_placement(placing, &requested, &plain, error))
        return false;
    bool relaunches = needs_relaunch(placing, command, &plain);
    Rescale rescale = {.advice.placement = plain}; // a new launch plans for itself
    if (!relaunches)
        replanning_propose(&rescale, placing, &requested, plain);
    replanning_describe(&rescale, reply);
    bool ok = relaunches ? relaunch(placing, command, reply, error)
                         : move_live(placing, command, &rescale, reply, error);
    // The planner has no say where ranks share a GPU, and may have misjudged what fits.
    if (!ok && !relaunches && requested.trainer.shard_weights == JOB_AUTO &&
        placement_shard_weights(&rescale.advice.placement, &requested))
        ok = move_live(placing, command, &rescale, reply, error);
    json_object_set_new(reply, "placement", status_of_placement(&rescale.advice.placement));
    if (ok && !json_is_true(json_object_get(command, "dry_run"))) {
        placing->requested = requested;
        if (json_object_get(overrides, "env.workers"))
            workers_resize_environments(&placing->run->workers, requested.env.workers);
    }
    rescale_free(&rescale);
    return ok;
}
