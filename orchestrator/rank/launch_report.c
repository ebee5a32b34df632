#include "orchestrator/rank/launch_report.h"

#include "base/log.h"
#include "kernels/gpus.h"

#include <time.h>

typedef struct {
    Device device; // for its names
    MemoryPlan plan;
} WorkerSummary;

static void report_offload(json_t *report, bool offloads, const char *what) {
    json_object_set_new(report, "offload", json_boolean(offloads));
    if (offloads)
        log_info("  %-9s  keeps %s in host memory", "", what);
}

static void report_learner(json_t *report, const MemoryPlan *plan, Role role, int32_t cp) {
    int32_t layers = plan->recomputed[role];
    json_object_update_new(
        report, json_pack("{s:i, s:b, s:i}", "cp", cp, "recompute", layers > 0, "recompute_layers", layers));
    if (cp > 1)
        log_info("  %-9s  shares a long sample among %d replicas", "", cp);
    if (layers > 0)
        log_info("  %-9s  recomputes %d of its layers", "", layers);
    report_offload(report, plan->offload.optimizer, "its master weights and moments");
}

static json_t *report_role(const Pool *pool, Role role, const WorkerSummary *workers) {
    const WorkerSummary *first = &workers[pool->ranks[0]];
    size_t most = 0;
    json_t *ranks = json_array();
    for (int32_t i = 0; i < pool->count; i++) {
        most = LARGER(most, workers[pool->ranks[i]].plan.total_bytes);
        json_array_append_new(ranks, json_integer(pool->ranks[i]));
    }
    log_info("  %-9s  TP %d x DP %d from rank %d, on %s, in %.2f GiB", role_names[role], pool->mesh.tp,
             pool->mesh.dp, pool->ranks[0], first->device.name, (double)most / (1 << 30));
    json_t *report =
        json_pack("{s:o, s:i, s:s, s:s, s:I}", "ranks", ranks, "tp", pool->mesh.tp, "device",
                  first->device.name, "libraries", first->device.libraries, "device_bytes", (json_int_t)most);
    if (role != ROLE_ROLLOUT)
        json_object_set_new(report, "shard_weights", json_boolean(pool->mesh.partitioned));
    if (pool->mesh.partitioned)
        log_info("  %-9s  is sharded over its replicas", "");
    if (role == ROLE_ROLLOUT)
        json_object_set_new(report, "kv_tokens",
                            json_integer((json_int_t)first->plan.limits[ROLE_ROLLOUT].pages * PAGE_TOKENS));
    if (role_is_trained(role))
        report_learner(report, &first->plan, role, mesh_cp(pool->mesh));
    if (!role_is_trained(role) && role_table[role].offload_at)
        report_offload(report, first->plan.offload.frozen, "its weights");
    return report;
}

static void report(const Worker *worker, const WorkerSummary *workers, int32_t ranks, RunFolder *folder,
                   int32_t steps_done) {
    const Placement *placement = worker->placement;
    log_info("%.4g million parameters; roles on one rank share its memory",
             (double)worker->assets->source.table.elements / 1e6);
    if (worker->job->lora.rank > 0)
        log_info("they are frozen, and adapters of rank %d are trained", worker->job->lora.rank);
    json_t *launch = json_pack("{s:i, s:I, s:s, s:i, s:i, s:i}", "step", steps_done, "unix_time",
                               (json_int_t)time(NULL), "version", BATON_VERSION, "ranks", ranks, "workers",
                               placement->workers, "micro_tokens", worker->sizes->micro_tokens);
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (placement->pools[role].count > 0)
            json_object_set_new(launch, role_names[role],
                                report_role(&placement->pools[role], role, workers));
    run_folder_append(folder, LOG_LAUNCHES, launch);
    json_decref(launch);
    if (worker->job->upgrade_steps)
        log_warning("%s", worker->job->upgrade_steps);
    bool is_on_cpu = placement->pools[ROLE_TRAINER].device == DEVICE_CPU;
    if (is_on_cpu && worker->job->device == JOB_DEVICE_AUTO && device_gpu_count() < gpu_driver()->gpus.count)
        log_warning("this host has a GPU, but this build has no CUDA module, so the job runs on the CPU");
    if (steps_done > 0)
        log_info("resuming %s after step %d", worker->job->output, steps_done);
}

void launch_report(World *world, const Worker *worker, RunFolder *folder, int32_t steps_done) {
    WorkerSummary mine = {.plan = worker->plan}, *workers = NEW(WorkerSummary, world->size);
    if (worker->device)
        mine.device = *worker->device;
    world_share(world, workers, &mine, sizeof mine);
    if (world->rank == 0)
        report(worker, workers, world->size, folder, steps_done);
    free(workers);
}
