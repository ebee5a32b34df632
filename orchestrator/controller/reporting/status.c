#include "orchestrator/controller/reporting/status.h"

#include "base/json_values.h"

json_t *status_of_placement(const Placement *placement) {
    json_t *roles = json_object();
    for (Role role = 0; role < ROLE_COUNT; role++) {
        const Pool *pool = &placement->pools[role];
        if (pool->count > 0)
            json_object_set_new(
                roles, role_names[role],
                json_pack("{s:o, s:i, s:i, s:i, s:b, s:s}", "ranks", json_ids(pool->ranks, pool->count), "tp",
                          pool->mesh.tp, "dp", pool->mesh.dp, "cp", mesh_cp(pool->mesh), "shard_weights",
                          pool->mesh.partitioned, "device", pool->device == DEVICE_CUDA ? "cuda" : "cpu"));
    }
    return roles;
}

static json_t *describe_rank(const Run *run, int32_t rank) {
    const Workers *workers = &run->workers;
    const Process *process = &run->setup->processes[rank];
    json_t *roles = json_array();
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (pool_member(&workers->placement->pools[role], rank) >= 0)
            json_array_append_new(roles, json_string(role_names[role]));
    const char *phase = rank < workers->placement->workers ? workers->workers[rank].phase : "spare";
    return json_pack("{s:i, s:s, s:i, s:o, s:s}", "rank", rank, "host", process->host, "pid", process->pid,
                     "roles", roles, "phase", phase[0] ? phase : "start-up");
}

void status_describe(const Run *run, json_t *status) {
    const Workers *workers = &run->workers;
    json_t *ranks = json_array();
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        json_array_append_new(ranks, describe_rank(run, rank));
    json_object_update_new(
        status, json_pack("{s:i, s:s, s:i, s:o, s:o, s:O?}", "steps", run->job->steps, "phase",
                          run_phase_names[run->phase], "workers", workers->placement->workers, "placement",
                          status_of_placement(workers->placement), "ranks", ranks, "metrics", run->metrics));
}
