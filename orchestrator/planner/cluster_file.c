#include "orchestrator/planner/cluster_file.h"

#include "orchestrator/planner/catalogue.h"
#include "orchestrator/spec/node_read.h"
#include "orchestrator/spec/settings_read.h"

#include <stdio.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MOST_DEVICES = 1 << 16, MOST_ENTRIES = 64 };

typedef struct {
    double gb_per_second, microseconds;
} WireEntry;

// Like hosts. A number that is left out is 0.
typedef struct {
    int32_t count, devices, threads;
    char *device;
    double memory_gib, host_memory_gib, tflops, memory_gb_per_second, price_per_hour;
    WireEntry link, network;
} Entry;

#define ENTRY(field, kind, default_value) #field, offsetof(Entry, field), SETTING_##kind, default_value
#define FIGURE(field)                                                                                        \
    { ENTRY(field, REAL, NULL), .min = 1e-3, .max = 1e6 }

static const Setting entry_rows[] = {
    {ENTRY(count, COUNT, "1"), .min = 1, .max = MOST_DEVICES},
    {ENTRY(devices, COUNT, "1"), .min = 1, .max = 1024},
    {ENTRY(threads, COUNT, NULL), .min = 1, .max = 4096},
    {ENTRY(device, TEXT, NULL)},
    {ENTRY(price_per_hour, REAL, NULL), .max = 1e6},
    FIGURE(memory_gib),
    FIGURE(host_memory_gib),
    FIGURE(tflops),
    FIGURE(memory_gb_per_second),
    FIGURE(link.gb_per_second),
    FIGURE(link.microseconds),
    FIGURE(network.gb_per_second),
    FIGURE(network.microseconds),
};
static const SettingTable entry_settings = {entry_rows, LENGTH(entry_rows)};

static void override_wire(Wire *wire, WireEntry entry) {
    if (entry.gb_per_second > 0)
        wire->bandwidth = entry.gb_per_second * 1e9;
    if (entry.microseconds > 0)
        wire->latency = entry.microseconds * 1e-6;
}

static bool find_rates(DeviceType *type, const Entry *entry, Error *error) {
    if (!entry->device || !*entry->device)
        return error_set(error, "hosts need a device: h100, h200, a100, cpu or any other name");
    bool has_peaks = entry->tflops > 0 || entry->memory_gb_per_second > 0;
    if (strcasecmp(entry->device, "cpu") == 0) {
        *type = catalogue_cpu(entry->threads > 0 ? entry->threads : 1);
        if (has_peaks)
            return error_set(error, "tflops and memory_gb_per_second are for GPUs; a cpu takes threads");
        return entry->memory_gib > 0 || error_set(error, "a cpu needs memory_gib, for each of its ranks");
    }
    if (entry->threads > 0)
        return error_set(error, "threads is only for `device: cpu`");
    if (!has_peaks && catalogue_find(entry->device, type))
        return true;
    if (entry->tflops == 0 || entry->memory_gb_per_second == 0 || entry->memory_gib == 0)
        return error_set(
            error,
            "\"%.60s\" needs tflops, memory_gb_per_second and memory_gib from its data sheet; only "
            "h100, h200 and a100 may leave them out",
            entry->device);
    *type = catalogue_gpu(entry->tflops * 1e12, entry->memory_gb_per_second * 1e9);
    snprintf(type->name, sizeof type->name, "%s", entry->device);
    return true;
}

static bool add_hosts(Cluster *cluster, const Entry *entry, Error *error) {
    DeviceType type;
    if (!find_rates(&type, entry, error))
        return false;
    if (strlen(entry->device) >= sizeof type.name)
        return error_set(error, "the device's name is too long");
    if (entry->memory_gib > 0)
        type.memory = entry->memory_gib * (1 << 30) - RESERVED_BYTES;
    if (type.memory <= 0)
        return error_set(error, "memory_gib must be above the %g that each rank keeps in reserve",
                         RESERVED_BYTES / (double)(1 << 30));
    if (entry->host_memory_gib > 0)
        type.host_memory = entry->host_memory_gib * (1 << 30) / entry->devices;
    override_wire(&type.link, entry->link);
    override_wire(&type.network, entry->network);
    type.hourly_price = entry->price_per_hour / entry->devices;
    if (cluster->ranks.count + (size_t)entry->count * (size_t)entry->devices > MOST_DEVICES)
        return error_set(error, "a cluster has at most %d devices", MOST_DEVICES);
    for (int32_t host = 0; host < entry->count; host++)
        for (int32_t first = (int32_t)cluster->ranks.count, device = 0; device < entry->devices; device++)
            cluster_add(cluster, &type, first);
    return true;
}

static bool read_entry(Cluster *cluster, const Node *node, Error *error) {
    Entry entry = {0};
    bool ok = settings_read(&entry_settings, &entry, node, ".", error) &&
              (add_hosts(cluster, &entry, error) || error_wrap(error, "%s", node->place));
    settings_free(&entry_settings, &entry);
    return ok;
}

static bool read_root(Cluster *cluster, const Node *root, const char *path, Error *error) {
    static const Setting rows[] = {{"version", 0, SETTING_COUNT, "1", .min = 1, .max = FORMAT_VERSION},
                                   {"hosts", .type = SETTING_NODE}};
    int32_t version;
    if (!settings_read(&(SettingTable){rows, LENGTH(rows)}, &version, root, ".", error))
        return false;
    const Node *hosts = node_find(root, "hosts");
    if (!hosts || hosts->kind != NODE_LIST || hosts->children.count == 0 ||
        hosts->children.count > MOST_ENTRIES)
        return error_set(error, "%s: hosts must be a list of 1 to %d kinds of host",
                         hosts ? hosts->place : path, MOST_ENTRIES);
    for (size_t i = 0; i < hosts->children.count; i++)
        if (!read_entry(cluster, hosts->children.items[i], error))
            return false;
    return true;
}

bool cluster_read(Cluster *cluster, const char *path, Error *error) {
    *cluster = (Cluster){0};
    Node *root = node_read_file(path, error);
    bool ok = root && read_root(cluster, root, path, error);
    node_free(root);
    if (!ok)
        cluster_free(cluster);
    return ok;
}
