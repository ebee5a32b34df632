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
static char *path_for(const Device *device) {
    Buffer key = {0};
    buffer_format(&key, "%d %s %s %s ", FORMAT_VERSION, BATON_VERSION, device->name, device->libraries);
    if (device->kind == DEVICE_CPU)
        append_processor(&key);
    uint64_t hash = XXH3_64bits(key.data, key.size);
    buffer_free(&key);
    char *folder = cache_folder("calibration"), *path = string_format("%s/%016" PRIx64 ".json", folder, hash);
    free(folder);
    return path;
}

static bool is_within(double value, double least, double most) {
    return value >= least && value <= most;
}

bool calibration_recall(Rates *rates, const Device *device) {
    char *path = path_for(device);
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
    char *path = path_for(device);

    json_t *entry = json_pack("{s:i, s:s, s:f, s:f, s:f, s:f, s:f, s:f}", "version", FORMAT_VERSION, "device",
                              device->name, "matrix_flops", rates->matrix_flops, "attention_flops",
                              rates->attention_flops, "memory_bandwidth", rates->memory_bandwidth,
                              "stream_bandwidth", rates->stream_bandwidth, "kernel_seconds",
                              rates->kernel_seconds, "state_bandwidth", rates->state_bandwidth);
    char *text = json_dumps(entry, JSON_INDENT(1)), *folder = path_parent(path);
    Error ignored;
    if (text && folder_create(folder, &ignored))
        file_write_atomic(path, text, strlen(text), &ignored);
    free(folder);
    free(text);
    json_decref(entry);
    free(path);
}
