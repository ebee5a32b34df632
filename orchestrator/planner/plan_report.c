#include "orchestrator/planner/plan_report.h"

#include "base/integers.h"
#include "base/json_values.h"
#include "orchestrator/planner/wording.h"
#include "reshard/planner/catalogue.h"

#include <math.h>

enum { FORMAT_VERSION = 1, MOST_SHOWN = 5 };

static double run_seconds(const Study *study) {
    return study->job.steps * study_best(study)->forecast.step;
}

// 0 if it is not known.
static double run_price(const Study *study) {
    return run_seconds(study) / 3600 * cluster_hourly_price(&study->problem.cluster, study->plain.workers);
}

static int32_t workers_of_type(const Study *study, size_t type) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < study->plain.workers; rank++)
        count += (size_t)study->problem.cluster.seats.items[rank].type == type;
    return count;
}

static size_t proposals_shown(const Study *study) {
    return SMALLER(study->choice.proposals.count, (size_t)MOST_SHOWN);
}

static void write_devices(const Study *study, Buffer *out) {
    const Cluster *cluster = &study->problem.cluster;
    const char *label = "Devices";
    for (size_t i = 0; i < cluster->types.count; i++) {
        const DeviceType *type = &cluster->types.items[i];
        if (workers_of_type(study, i) == 0)
            continue;
        buffer_format(out, "%-9s %d x %s, with %s each for roles (%s speeds)\n", label,
                      workers_of_type(study, i), type->name, phrase_bytes(type->memory).text, type->origin);
        label = "";
    }
}

static void write_batch(const Study *study, Buffer *out) {
    const Workload *work = &study->problem.work;
    Team trainer = study_best(study)->lineup.teams[ROLE_TRAINER];
    double micro_batches = workload_micro_batches(work);
    int32_t replicas = trainer.count / trainer.tp, samples = work->prompts * work->group;
    buffer_format(out, "Batch     %d prompts x %d samples a prompt = %d samples a step\n", work->prompts,
                  work->group, samples);
    buffer_format(out,
                  "          %.0f tokens a prompt, %.0f tokens a completion: %.0f tokens sampled and %.0f "
                  "trained on a step\n",
                  work->lengths.prompt, work->lengths.mean, samples * work->lengths.mean,
                  workload_tokens(work));
    buffer_format(out,
                  "          %d epochs x %d updates an epoch, each of %.0f micro-batches of at most "
                  "%d tokens\n",
                  work->epochs, work->updates, micro_batches, work->micro_tokens);
    buffer_format(out, "          %.0f rounds an update, on %d trainer replicas\n",
                  ceil(micro_batches / replicas), replicas);
}

static void write_role(const Study *study, Role role, Buffer *out) {
    const Proposal *best = study_best(study);
    const Occupancy *occupancy = &study->choice.occupancy;
    Team team = best->lineup.teams[role];
    Buffer ranks = {0};
    describe_ranks(team, &ranks);
    buffer_format(out, "  %-13s %-12s %3d %5d %10s %11s", role_names[role], buffer_text(&ranks), team.tp,
                  team.count / team.tp, phrase_seconds(best->forecast.seconds[role]).text,
                  phrase_bytes((double)occupancy->role_bytes[role]).text);
    buffer_free(&ranks);
    if (role == ROLE_ROLLOUT)
        buffer_format(out, "  %lld KV tokens%s", (long long)occupancy->kv_tokens,
                      best->forecast.overlaps ? "; runs beside the others" : "");
    if (occupancy->offloads[role])
        buffer_append_text(out,
                           role_is_trained(role) ? "  offloads its optimizer" : "  offloads its weights");
    if (occupancy->recomputed[role] > 0)
        buffer_format(out, "%s recomputes %d layers", occupancy->offloads[role] ? ";" : " ",
                      occupancy->recomputed[role]);
    buffer_append_text(out, "\n");
}

static void write_choice(const Study *study, Buffer *out) {
    const Proposal *best = study_best(study);
    const Occupancy *occupancy = &study->choice.occupancy;
    buffer_format(out, "\n  %-13s %-12s %3s %5s %10s %11s\n", "Role", "Ranks", "TP", "DP", "Time", "Memory");
    for (Role role = 0; role < ROLE_COUNT; role++)
        if (best->lineup.teams[role].count > 0)
            write_role(study, role, out);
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
    buffer_format(out, "Run       %d steps in %s", study->job.steps, phrase_seconds(run_seconds(study)).text);
    if (run_price(study) > 0)
        buffer_format(out, ", for a price of %.2f at %.2f an hour", run_price(study),
                      cluster_hourly_price(&study->problem.cluster, study->plain.workers));
    buffer_append_text(out, ", without evaluations and checkpoints\n");
}

void plan_report_text(PlanReport report, Buffer *out) {
    const Study *study = report.study;
    buffer_format(out, "Model     %.0f million parameters; max_tp %d\n",
                  ceil((double)study->problem.parts[ROLE_TRAINER].table->elements / 1e6),
                  study->plain.max_tp);
    write_devices(study, out);
    write_batch(study, out);
    write_choice(study, out);
    for (size_t i = 1; i < proposals_shown(study); i++) {
        const Proposal *other = &study->choice.proposals.items[i];
        buffer_format(out, "%s  %10s  ", i == 1 ? "\nOther placements, by time a step:\n" : "",
                      phrase_seconds(other->forecast.step).text);
        describe_lineup(&other->lineup, out);
        buffer_append_text(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(report.notes); i++)
        buffer_format(out, "%sNote: %s\n", i == 0 ? "\n" : "",
                      json_string_value(json_array_get(report.notes, i)));
}

static json_t *devices_json(const Study *study) {
    json_t *devices = json_array();
    const Cluster *cluster = &study->problem.cluster;
    for (size_t i = 0; i < cluster->types.count; i++) {
        const DeviceType *type = &cluster->types.items[i];
        if (workers_of_type(study, i) > 0)
            json_array_append_new(devices, json_pack("{s:s, s:i, s:I, s:s}", "name", type->name, "count",
                                                     workers_of_type(study, i), "bytes",
                                                     (json_int_t)type->memory, "speeds", type->origin));
    }
    return devices;
}

static json_t *batch_json(const Workload *work) {
    return json_pack("{s:i, s:i, s:o, s:o, s:o, s:i, s:I, s:i}", "prompts", work->prompts, "samples",
                     work->prompts * work->group, "prompt_tokens", json_finite(work->lengths.prompt),
                     "completion_tokens", json_finite(work->lengths.mean), "trained_tokens",
                     json_finite(workload_tokens(work)), "updates", work->updates * work->epochs,
                     "micro_batches", (json_int_t)workload_micro_batches(work), "micro_tokens",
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
    json_object_set_new(json, "placement", lineup_json(&proposal->lineup));
    return json;
}

json_t *plan_report_json(PlanReport report) {
    const Study *study = report.study;
    json_t *json = proposal_json(study_best(study)), *others = json_array();
    for (size_t i = 1; i < proposals_shown(study); i++)
        json_array_append_new(others, proposal_json(&study->choice.proposals.items[i]));
    json_object_update_new(
        json, json_pack("{s:i, s:i, s:i, s:o, s:o, s:o, s:{s:i, s:o, s:o}, s:o, s:O}", "version",
                        FORMAT_VERSION, "workers", study->plain.workers, "max_tp", study->plain.max_tp,
                        "devices", devices_json(study), "batch", batch_json(&study->problem.work), "memory",
                        memory_json(&study->choice.occupancy), "run", "steps", study->job.steps, "seconds",
                        json_finite(run_seconds(study)), "price",
                        json_finite(run_price(study) > 0 ? run_price(study) : NAN), "others", others, "notes",
                        report.notes));
    return json;
}
