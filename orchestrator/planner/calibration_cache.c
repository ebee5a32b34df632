#include "orchestrator/planner/calibration_cache.h"

#include "base/cache_folder.h"
#include "base/files.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

// Raise it when the probes change.
enum { FORMAT_VERSION = 2 };

// A CPU device's name does not say which processor it is, and hosts may share a home folder.
static void append_processor(Buffer *out) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "model name", strlen("model name")) == 0) {
            buffer_append_text(out, line);
            break;
        }
    }
    fclose(file);
}

// The caller frees it.
static char *path_for(const char *subject, const Device *device) {
    Buffer key = {0};
    buffer_format(&key, "%d %s %s %s ", FORMAT_VERSION, BATON_VERSION, device->name, device->libraries);
    if (device->kind == DEVICE_CPU)
        append_processor(&key);
    uint64_t hash = XXH3_64bits(key.data, key.size);
    buffer_free(&key);
    char *folder = cache_folder(subject), *path = string_format("%s/%016" PRIx64 ".json", folder, hash);
    free(folder);
    return path;
}

static bool is_within(double value, double least, double most) {
    return value >= least && value <= most;
}

// Takes `entry`.
static bool store(const char *subject, const Device *device, json_t *entry, Error *error) {
    char *path = path_for(subject, device), *folder = path_parent(path),
         *text = json_dumps(entry, JSON_INDENT(1));
    bool ok = (text || error_set(error, "%s: a figure is not finite", path)) &&
              folder_create(folder, error) && file_write_atomic(path, text, strlen(text), error);
    free(text);
    free(folder);
    free(path);
    json_decref(entry);
    return ok;
}

bool calibration_recall(Rates *rates, const Device *device) {
    char *path = path_for("calibration", device);
    json_t *entry = json_load_file(path, 0, NULL);
    Rates read;
    bool ok =
        entry &&
        json_unpack(entry, "{s:F, s:F, s:F, s:F, s:F, s:F}", "matrix_flops", &read.matrix_flops,
                    "attention_flops", &read.attention_flops, "memory_bandwidth", &read.memory_bandwidth,
                    "stream_bandwidth", &read.stream_bandwidth, "kernel_seconds", &read.kernel_seconds,
                    "state_bandwidth", &read.state_bandwidth) == 0 &&
        is_within(read.matrix_flops, 1e3, 1e20) && is_within(read.attention_flops, 1e3, 1e20) &&
        is_within(read.memory_bandwidth, 1e3, 1e20) && is_within(read.stream_bandwidth, 1e3, 1e20) &&
        is_within(read.kernel_seconds, 0, 1) && is_within(read.state_bandwidth, 1e3, 1e20);
    if (ok)
        *rates = read;
    json_decref(entry);
    free(path);
    return ok;
}

void calibration_store(const Rates *rates, const Device *device) {
    json_t *entry = json_pack("{s:i, s:s, s:f, s:f, s:f, s:f, s:f, s:f}", "version", FORMAT_VERSION, "device",
                              device->name, "matrix_flops", rates->matrix_flops, "attention_flops",
                              rates->attention_flops, "memory_bandwidth", rates->memory_bandwidth,
                              "stream_bandwidth", rates->stream_bandwidth, "kernel_seconds",
                              rates->kernel_seconds, "state_bandwidth", rates->state_bandwidth);
    store("calibration", device, entry, &(Error){0});
}

static Wire read_wire(json_t *entry, const char *key) {
    Wire wire;
    bool ok = json_unpack(entry, "{s:[F, F]}", key, &wire.bandwidth, &wire.latency) == 0 &&
              is_within(wire.bandwidth, 1e3, 1e15) && is_within(wire.latency, 0, 60);
    return ok ? wire : (Wire){0};
}

Wires wires_recall(const Device *device) {
    char *path = path_for("links", device);
    json_t *entry = json_load_file(path, 0, NULL);
    Wires wires = {read_wire(entry, "link"), read_wire(entry, "network")};
    json_decref(entry);
    free(path);
    return wires;
}

bool wires_store(Wires wires, const Device *device, Error *error) {
    Wires known = wires_recall(device);
    Wire link = wires.link.bandwidth > 0 ? wires.link : known.link;
    Wire network = wires.network.bandwidth > 0 ? wires.network : known.network;
    return store("links", device,
                 json_pack("{s:s, s:[f, f], s:[f, f]}", "device", device->name, "link", link.bandwidth,
                           link.latency, "network", network.bandwidth, network.latency),
                 error);
}
