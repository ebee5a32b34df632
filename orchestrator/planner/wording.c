#include "orchestrator/planner/wording.h"

#include "base/json_values.h"

#include <stdio.h>

Phrase phrase_seconds(double seconds) {
    static const struct {
        double below, size;
        const char *name;
    } units[] = {
        {0.9995, 1e-3, "ms"}, {999.5, 1, "s"}, {7200, 60, "min"}, {360000, 3600, "h"}, {0, 86400, "days"}};
    size_t unit = 0;
    while (unit + 1 < LENGTH(units) && seconds >= units[unit].below)
        unit++;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, seconds / units[unit].size < 999.5 ? "%.3g %s" : "%.0f %s",
             seconds / units[unit].size, units[unit].name);
    return phrase;
}

Phrase phrase_bytes(double bytes) {
    const double mib = 1 << 20, gib = 1 << 30;
    Phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.1f %s", bytes / (bytes < gib ? mib : gib),
             bytes < gib ? "MiB" : "GiB");
    return phrase;
}

static int compare_ranks(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

void describe_ranks(Pool pool, Buffer *out) {
    int32_t *ranks = CLONE(int32_t, pool.ranks, pool.count);
    qsort(ranks, (size_t)pool.count, sizeof *ranks, compare_ranks);
    for (int32_t first = 0, last = 0; first < pool.count; first = ++last) {
        while (last + 1 < pool.count && ranks[last + 1] == ranks[last] + 1)
            last++;
        buffer_format(out, first ? ", %d" : "%d", ranks[first]);
        if (last > first)
            buffer_format(out, "-%d", ranks[last]);
    }
    free(ranks);
}

void describe_placement(const Placement *placement, Buffer *out) {
    bool is_named[ROLE_COUNT] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Pool pool = placement->pools[role];
        if (pool.count == 0 || is_named[role])
            continue;
        buffer_format(out, "%s%s", role > 0 ? "; " : "", role_names[role]);
        for (Role other = role + 1; other < ROLE_COUNT; other++) {
            if (pools_match(&pool, &placement->pools[other]) &&
                pool.mesh.partitioned == placement->pools[other].mesh.partitioned) {
                is_named[other] = true;
                buffer_format(out, ", %s", role_names[other]);
            }
        }
        buffer_format(out, " TP %d x DP %d", pool.mesh.tp, pool.mesh.dp);
        if (mesh_cp(pool.mesh) > 1)
            buffer_format(out, " with CP %d", pool.mesh.cp);
        buffer_format(out, "%s on rank%s ", pool.mesh.partitioned ? ", sharded," : "",
                      pool.count > 1 ? "s" : "");
        describe_ranks(pool, out);
    }
}

json_t *placement_json(const Placement *placement) {
    json_t *roles = json_object();
    for (Role role = 0; role < ROLE_COUNT; role++) {
        Pool pool = placement->pools[role];
        if (pool.count > 0)
            json_object_set_new(roles, role_names[role],
                                json_pack("{s:i, s:i, s:i, s:b, s:o}", "tp", pool.mesh.tp, "dp", pool.mesh.dp,
                                          "cp", mesh_cp(pool.mesh), "shard_weights", pool.mesh.partitioned,
                                          "ranks", json_ids(pool.ranks, pool.count)));
    }
    return roles;
}

json_t *forecast_json(const Forecast *forecast) {
    double phases[KIND_LEARNER + 1] = {0};
    for (Role role = 0; role < ROLE_COUNT; role++)
        phases[role_table[role].kind] += forecast->seconds[role];
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "time/step", json_finite(forecast->step), "time/rollout",
                     json_finite(phases[KIND_SAMPLER]), "time/reference", json_finite(phases[KIND_SCORER]),
                     "time/train", json_finite(phases[KIND_LEARNER]), "time/sync",
                     json_finite(forecast->sync));
}

json_t *price_json(const Price *price) {
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o, s:I, s:b}", "seconds", json_finite(price->seconds), "memory_seconds",
        json_finite(price->memory_seconds), "transfer_seconds", json_finite(price->transfer.seconds),
        "host_seconds", json_finite(price->transfer.host_seconds), "group_seconds",
        json_finite(price->group_seconds), "refresh_seconds", json_finite(price->refresh_seconds),
        "sent_bytes", (json_int_t)price->transfer.sent_bytes, "through_host", price->transfer.through_host);
}

static double figure(const json_t *move, const char *part, const char *name) {
    return json_number_value(json_object_get(json_object_get(move, part), name));
}

static Phrase seconds_of(const json_t *move, const char *part, const char *name) {
    return phrase_seconds(figure(move, part, name));
}

void describe_prospects(const json_t *move, Buffer *out) {
    if (figure(move, "price", "seconds") == 0)
        return;
    buffer_format(out, "predicted: a step goes from %s to %s\n", seconds_of(move, "before", "time/step").text,
                  seconds_of(move, "after", "time/step").text);
    buffer_format(out,
                  "predicted: the move takes %s: %s to take memory, %s to send %s, %s for communicators, %s "
                  "to refresh weights",
                  seconds_of(move, "price", "seconds").text, seconds_of(move, "price", "memory_seconds").text,
                  seconds_of(move, "price", "transfer_seconds").text,
                  phrase_bytes(figure(move, "price", "sent_bytes")).text,
                  seconds_of(move, "price", "group_seconds").text,
                  seconds_of(move, "price", "refresh_seconds").text);
    if (figure(move, "price", "host_seconds") > 0)
        buffer_format(out, ", %s through host memory", seconds_of(move, "price", "host_seconds").text);
    buffer_append_text(out, "\n");
}
