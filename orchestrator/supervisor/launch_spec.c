#include "orchestrator/supervisor/launch_spec.h"

#include "base/integers.h"
#include "base/words.h"
#include "orchestrator/data/job_sizes.h"
#include "orchestrator/spec/job_file.h"

#include <string.h>

// The arguments of `baton`: these two, and then overrides.
enum { LEADING_WORDS = 2 };

static Words arguments_of(const LaunchSpec *spec) {
    Words words = {0};
    words_add(&words, "run", spec->path, NULL);
    for (int i = 0; i < spec->override_count; i++)
        PUSH(&words, string_clone(spec->overrides[i]));
    const char *key;
    json_t *value;
    json_object_foreach(spec->changes, key, value) {
        // JSON is YAML too, but a quoted `auto` would be text.
        bool is_word = json_is_string(value) && strcmp(key, "hosts") != 0 && strcmp(key, "output") != 0;
        char *text = is_word ? string_clone(json_string_value(value)) : json_dumps(value, JSON_ENCODE_ANY);
        PUSH(&words, string_format("%s=%s", key, text));
        free(text);
    }
    return words;
}

bool launch_spec_load(const LaunchSpec *spec, Job *job, Error *error) {
    Words words = arguments_of(spec);
    bool ok = job_load(job, spec->path, words.items + LEADING_WORDS, (int)words.count - LEADING_WORDS, error);
    words_free(&words);
    return ok;
}

static int32_t count_slots(const HostList *hosts) {
    int32_t slots = 0;
    for (size_t i = 0; i < hosts->count; i++)
        slots += LARGER(hosts->items[i].slots, 0);
    return slots;
}

// Hosts that name no count share the ranks that are left over, and take at least `least` each.
static void settle_slots(HostList *hosts, int32_t ranks, int32_t least) {
    int32_t open = 0, left = LARGER(ranks - count_slots(hosts), 0);
    for (size_t i = 0; i < hosts->count; i++)
        open += hosts->items[i].slots == JOB_AUTO;
    for (size_t i = 0; i < hosts->count; i++) {
        if (hosts->items[i].slots != JOB_AUTO)
            continue;
        hosts->items[i].slots = LARGER(CEIL_DIV(left, open), least);
        left = LARGER(left - hosts->items[i].slots, 0);
        open--;
    }
}

static bool count_ranks(const LaunchSpec *spec, const Job *job, Launch *launch, Error *error) {
    int32_t needed = job->max_workers != JOB_AUTO ? job->max_workers : placement_least_ranks(job);
    int32_t devices = job_device_kind(job->device) == DEVICE_CUDA ? LARGER(device_gpu_count(), 1) : 1;
    if (!hosts_of_job(&launch->hosts, job, error) || !hosts_check_room(&launch->hosts, needed, error))
        return false;
    needed = LARGER(needed, spec->ranks);
    settle_slots(&launch->hosts, needed, devices);
    int32_t offered = launch->hosts.count > 0 ? count_slots(&launch->hosts) : devices;
    launch->ranks = job->max_workers != JOB_AUTO ? needed : LARGER(needed, offered);
    return true;
}

static void drop_lost_hosts(const LaunchSpec *spec, HostList *hosts) {
    size_t kept = 0;
    for (size_t i = 0; i < hosts->count; i++)
        if (!json_object_get(spec->lost, hosts->items[i].name))
            hosts->items[kept++] = hosts->items[i];
    hosts->count = kept;
}

// A divisor of a TP splits the model too, and gives the same bits.
static int32_t fit_tp(const char *key, int32_t tp, int32_t ranks, Words *words) {
    int32_t fitting = SMALLER(tp, ranks);
    if (tp == JOB_AUTO)
        return 1;
    while (tp % fitting != 0)
        fitting--;
    PUSH(words, string_format("%s=%d", key, fitting));
    return fitting;
}

// Overrides what would not fit fewer ranks than the job was written for.
static void fit_job(const Job *job, int32_t ranks, Words *words) {
    int32_t rollout = fit_tp("rollout.tp", job->rollout.tp, ranks, words);
    int32_t trainer = fit_tp("trainer.tp", job->trainer.tp, ranks, words);
    int32_t reference = fit_tp("reference.tp", job->reference.tp, ranks, words);
    int32_t unit = LARGER(LARGER(rollout, trainer), reference); // all are powers of one prime
    PUSH(words, string_format("workers=%d", ranks / unit * unit));
    if (job->trainer.cp != JOB_AUTO && ranks / unit * unit / trainer % job->trainer.cp != 0)
        PUSH(words, string_clone("trainer.cp=auto"));
    if (job->placement.kind != JOB_PLACEMENT_AUTO)
        PUSH(words, string_clone("placement=colocated"));
}

static bool leave_out_lost_hosts(const LaunchSpec *spec, const Job *job, Launch *launch, Words *words,
                                 Error *error) {
    if (launch->hosts.count == 0)
        return true;
    drop_lost_hosts(spec, &launch->hosts);
    int32_t slots = count_slots(&launch->hosts);
    if (slots >= launch->ranks)
        return true;
    if (slots == 0)
        return error_set(error, "none of the job's hosts answers");
    launch->ranks = slots;
    if (job->workers == JOB_AUTO || job->workers > slots)
        fit_job(job, slots, words);
    return true;
}

bool launch_spec_plan(LaunchSpec *spec, Launch *launch, Error *error) {
    *launch = (Launch){0};
    Job job;
    if (!launch_spec_load(spec, &job, error))
        return false;
    Words words = arguments_of(spec);
    bool ok = count_ranks(spec, &job, launch, error);
    if (ok)
        spec->ranks = launch->ranks;
    ok = ok && leave_out_lost_hosts(spec, &job, launch, &words, error);
    PUSH(&words, NULL);
    launch->arguments = words.items;
    job_free(&job);
    if (!ok)
        launch_free(launch);
    return ok;
}

void launch_spec_change(LaunchSpec *spec, const json_t *settings) {
    json_object_update(spec->changes, (json_t *)settings);
    // The user's bound on ranks yields to a later rescale.
    int32_t workers = (int32_t)json_integer_value(json_object_get(settings, "workers"));
    bool moves = json_object_get(settings, "hosts") != NULL;
    if (moves || workers > spec->ranks)
        json_object_set_new(spec->changes, "max_workers", json_string("auto"));
    if (moves)
        spec->ranks = 0;
}

void launch_free(Launch *launch) {
    for (char **word = launch->arguments; word && *word; word++)
        free(*word);
    free(launch->arguments);
    free(launch->hosts.items);
    *launch = (Launch){0};
}
