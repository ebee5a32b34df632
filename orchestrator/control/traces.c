#include "orchestrator/control/traces.h"

#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/store/run_folder.h"
#include "reshard/checkpoint/store.h"

int64_t traces_newest_checkpoint(const char *run) {
    char *store = run_folder_checkpoints(run);
    StoredCheckpointList checkpoints;
    int64_t step = -1;
    checkpoint_store_list(&checkpoints, store, &(Error){0});
    for (size_t i = 0; step < 0 && i < checkpoints.count; i++) {
        Manifest manifest;
        if (checkpoint_store_read(&manifest, &checkpoints.items[i], &(Error){0}) == MANIFEST_WHOLE)
            step = manifest.step;
        manifest_free(&manifest);
    }
    checkpoint_store_list_free(&checkpoints);
    free(store);
    return step;
}

// Only the log's end is read. That may begin within a line, and a crash may have cut the last.
static json_t *last_metrics(const char *run) {
    const off_t tail = 1 << 18;
    char *path = path_join(run, "metrics.jsonl"), *line = NULL;
    FILE *log = fopen(path, "re");
    free(path);
    if (!log)
        return NULL;
    fseeko(log, 0, SEEK_END);
    fseeko(log, LARGER(ftello(log) - tail, 0), SEEK_SET);
    json_t *last = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, log) > 0;) {
        json_t *metrics = json_loads(line, 0, NULL);
        bool is_step = json_is_integer(json_object_get(metrics, "step"));
        json_decref(is_step ? last : metrics);
        last = is_step ? metrics : last;
    }
    free(line);
    fclose(log);
    return last;
}

json_t *traces_status(const char *run) {
    json_t *metrics = last_metrics(run), *steps = NULL;
    json_int_t step = json_integer_value(json_object_get(metrics, "step"));
    char *path = path_join(run, "job.yaml"), *model = path_join(run, "model");
    Job job;
    Error unreadable;
    bool is_finished = false;
    if (job_load_stored(&job, path, &unreadable)) {
        steps = json_integer(job.steps);
        is_finished = step >= job.steps && (job.export.dtype == JOB_EXPORT_NONE || folder_exists(model));
        job_free(&job);
    }
    free(model);
    free(path);
    return json_pack("{s:s, s:I, s:o?, s:o?, s:[]}", "state", is_finished ? "finished" : "stopped", "step",
                     step, "steps", steps, "metrics", metrics, "ranks");
}
