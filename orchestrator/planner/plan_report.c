#include "orchestrator/planner/plan_report.h"

#include "base/integers.h"
#include "base/json_values.h"
#include "orchestrator/planner/catalogue.h"
#include "orchestrator/planner/wording.h"

#include <math.h>

enum { FORMAT_VERSION = 1, MOST_SHOWN = 5 };

static double run_seconds(const JobPlan *plan) {
    return plan->job.steps * job_plan_best(plan)->forecast.step;
}

// 0 if it is not known.
static double run_price(const JobPlan *plan) {
    return run_seconds(plan) / 3600 * cluster_hourly_price(&plan->problem.cluster, plan->plain.workers);
}

static int32_t workers_of_type(const JobPlan *plan, size_t type) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < plan->plain.workers; rank++)
        count += (size_t)plan->problem.cluster.ranks.items[rank].type == type;
    return count;
}

static size_t proposals_shown(const JobPlan *plan) {
    return SMALLER(plan->choice.proposals.count, (size_t)MOST_SHOWN);
}

static void write_wire(const char *where, Wire wire, bool is_measured, Buffer *out) {
    buffer_format(out, "%-9s %.3g GB/s and %.0f microseconds %s (%s)\n", "", wire.bandwidth / 1e9,
                  wire.latency * 1e6, where, is_measured ? "measured" : "assumed");
}

static void write_devices(const JobPlan *plan, Buffer *out) {
    const Cluster *cluster = &plan->problem.cluster;
    const char *label = "Devices";
    for (size_t i = 0; i < cluster->types.count; i++) {
        const DeviceType *type = &cluster->types.items[i];
        if (workers_of_type(plan, i) == 0)
            continue;
        buffer_format(out, "%-9s %d x %s, with %s each for roles (%s speeds)\n", label,
                      workers_of_type(plan, i), type->name, phrase_bytes(type->memory).text, type->origin);
        label = "";
        if (plan->plain.workers > 1)
            write_wire("within a host", type->link, type->has_measured_link, out);
        if (cluster_host(cluster, plan->plain.workers - 1) != cluster_host(cluster, 0))
            write_wire("between hosts", type->network, type->has_measured_network, out);
    }
}

static void write_batch(const JobPlan *plan, Buffer *out) {
    const Workload *work = &plan->problem.work;
    Packing packing = workload_packing(work);
    int32_t samples = work->prompts * work->group;
    buffer_format(out, "Batch     %d prompts x %d samples a prompt = %d samples a step\n", work->prompts,
                  work->group, samples);
    buffer_format(out,
                  "          %.0f tokens a prompt, %.0f tokens a completion: %.0f tokens sampled and %.0f "
                  "trained on a step\n",
                  work->lengths.prompt, work->lengths.mean, samples * work->lengths.mean,
                  workload_tokens(work));
    buffer_format(out,
                  "          %d epochs x %d updates an epoch, each of %.0f micro-batches %sof at most "
                  "%d tokens\n",
                  work->epochs, work->updates, packing.count, packing.slices > 1 ? "in slices " : "",
                  work->micro_tokens);
}

static void write_role(const JobPlan *plan, Role role, Buffer *out) {
    const Proposal *best = job_plan_best(plan);
    const Occupancy *occupancy = &plan->choice.occupancy;
    Pool pool = best->placement.pools[role];
    Buffer ranks = {0};
    describe_ranks(pool, &ranks);
    buffer_format(out, "  %-13s %-12s %3d %5d %10s %11s", role_names[role], buffer_text(&ranks), pool.mesh.tp,
                  pool.mesh.dp, phrase_seconds(best->forecast.seconds[role]).text,
                  phrase_bytes((double)occupancy->role_bytes[role]).text);
    buffer_free(&ranks);
    Buffer notes = {0};
    if (role == ROLE_ROLLOUT)
        buffer_format(&notes, "; %lld KV tokens%s", (long long)occupancy->kv_tokens,
                      best->forecast.overlaps ? "; runs beside the others" : "");
    if (mesh_cp(pool.mesh) > 1)
        buffer_format(&notes, "; CP %d", pool.mesh.cp);
    if (pool.mesh.partitioned)
        buffer_append_text(&notes, "; sharded weights");
    if (occupancy->offloads[role])
        buffer_format(&notes, "; offloads its %s", role_is_trained(role) ? "optimizer" : "weights");
    if (occupancy->recomputed[role] > 0)
        buffer_format(&notes, "; recomputes %d layers", occupancy->recomputed[role]);
    if (notes.size > 0)
        buffer_format(out, " %s", buffer_text(&notes) + 1);
    buffer_free(&notes);
    buffer_append_text(out, "\n");
}

static void write_choice(const JobPlan *plan, Buffer *out) {
    const Proposal *best = job_plan_best(plan);
    const Occupancy *occupancy = &plan->choice.occupancy;
    buffer_format(out, "\n  %-13s %-12s %3s %5s %10s %11s\n", "Role", "Ranks", "TP", "DP", "Time", "Memory");
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (best->placement.pools[role].count > 0)
            write_role(plan, role, out);
    buffer_format(out, "  %-36s %10s\n", "sync", phrase_seconds(best->forecast.sync).text);
    buffer_format(out, "  %-36s %10s\n\n", "step", phrase_seconds(best->forecast.step).text);
    buffer_format(
        out,
        "Memory    at most %s a device: %s of weights and optimizer state, %s to work in, %s for libraries\n",
        phrase_bytes((double)(occupancy->bytes + occupancy->overhead_bytes)).text,
        phrase_bytes((double)occupancy->lasting_bytes).text,
        phrase_bytes((double)(occupancy->bytes - occupancy->lasting_bytes)).text,
        phrase_bytes((double)occupancy->overhead_bytes).text);
    if (occupancy->host_bytes > 0)
        buffer_format(out, "          and %s of the host's for what it offloads\n",
                      phrase_bytes((double)occupancy->host_bytes).text);
    buffer_format(out, "Run       %d steps in %s", plan->job.steps, phrase_seconds(run_seconds(plan)).text);
    if (run_price(plan) > 0)
        buffer_format(out, ", for a price of %.2f at %.2f an hour", run_price(plan),
                      cluster_hourly_price(&plan->problem.cluster, plan->plain.workers));
    buffer_append_text(out, ", without evaluations and checkpoints\n");
}

void plan_report_text(PlanReport report, Buffer *out) {
    const JobPlan *plan = report.plan;
    buffer_format(out, "Model     %.0f million parameters\n",
                  ceil((double)plan->problem.roles[ROLE_TRAINER].table->elements / 1e6));
    write_devices(plan, out);
    write_batch(plan, out);
    write_choice(plan, out);
    for (size_t i = 1; i < proposals_shown(plan); i++) {
        const Proposal *other = &plan->choice.proposals.items[i];
        buffer_format(out, "%s  %10s  ", i == 1 ? "\nOther placements, by time a step:\n" : "",
                      phrase_seconds(other->forecast.step).text);
        describe_placement(&other->placement, out);
        buffer_append_text(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(report.notes); i++)
        buffer_format(out, "%sNote: %s\n", i == 0 ? "\n" : "",
                      json_string_value(json_array_get(report.notes, i)));
}

static json_t *wire_json(Wire wire, bool is_measured) {
    return json_pack("{s:f, s:f, s:b}", "gb_per_second", wire.bandwidth / 1e9, "microseconds",
                     wire.latency * 1e6, "measured", is_measured);
}

static json_t *devices_json(const JobPlan *plan) {
    json_t *devices = json_array();
    const Cluster *cluster = &plan->problem.cluster;
    for (size_t i = 0; i < cluster->types.count; i++) {
        const DeviceType *type = &cluster->types.items[i];
        if (workers_of_type(plan, i) > 0)
            json_array_append_new(
                devices, json_pack("{s:s, s:i, s:I, s:s, s:o, s:o}", "name", type->name, "count",
                                   workers_of_type(plan, i), "bytes", (json_int_t)type->memory, "speeds",
                                   type->origin, "link", wire_json(type->link, type->has_measured_link),
                                   "network", wire_json(type->network, type->has_measured_network)));
    }
    return devices;
}

static json_t *batch_json(const Workload *work) {
    return json_pack("{s:i, s:i, s:o, s:o, s:o, s:i, s:I, s:i}", "prompts", work->prompts, "samples",
                     work->prompts * work->group, "prompt_tokens", json_finite(work->lengths.prompt),
                     "completion_tokens", json_finite(work->lengths.mean), "trained_tokens",
                     json_finite(workload_tokens(work)), "updates", work->updates * work->epochs,
                     "micro_batches", (json_int_t)workload_packing(work).count, "micro_tokens",
                     work->micro_tokens);
}

static json_t *memory_json(const Occupancy *occupancy) {
    int32_t layers = occupancy->recomputed[ROLE_TRAINER];
    json_t *offload = json_array();
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (occupancy->offloads[role])
            json_array_append_new(offload, json_string(role_names[role]));
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:b, s:i, s:I, s:o}", "peak_bytes",
                     (json_int_t)(occupancy->bytes + occupancy->overhead_bytes), "nccl_bytes",
                     (json_int_t)occupancy->nccl_bytes, "device_bytes", (json_int_t)occupancy->bytes,
                     "lasting_bytes", (json_int_t)occupancy->lasting_bytes, "kv_tokens",
                     (json_int_t)occupancy->kv_tokens, "recompute", layers > 0, "recompute_layers", layers,
                     "host_bytes", (json_int_t)occupancy->host_bytes, "offload", offload);
}

static json_t *proposal_json(const Proposal *proposal) {
    json_t *json = forecast_json(&proposal->forecast);
    json_object_set_new(json, "placement", placement_json(&proposal->placement));
    return json;
}

json_t *plan_report_json(PlanReport report) {
    const JobPlan *plan = report.plan;
    json_t *json = proposal_json(job_plan_best(plan)), *others = json_array();
    for (size_t i = 1; i < proposals_shown(plan); i++)
        json_array_append_new(others, proposal_json(&plan->choice.proposals.items[i]));
    int32_t max_tp = placement_tp_cap(&plan->job, plan->problem.roles[ROLE_TRAINER].config);
    json_object_update_new(json,
                           json_pack("{s:i, s:i, s:i, s:o, s:o, s:o, s:{s:i, s:o, s:o}, s:o, s:O}", "version",
                                     FORMAT_VERSION, "workers", plan->plain.workers, "max_tp", max_tp,
                                     "devices", devices_json(plan), "batch", batch_json(&plan->problem.work),
                                     "memory", memory_json(&plan->choice.occupancy), "run", "steps",
                                     plan->job.steps, "seconds", json_finite(run_seconds(plan)), "price",
                                     json_finite(run_price(plan) > 0 ? run_price(plan) : NAN), "others",
                                     others, "notes", report.notes));
    return json;
}
