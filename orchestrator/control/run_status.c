#include "orchestrator/control/run_status.h"

#include "base/files.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/store/log_reader.h"
#include "orchestrator/store/run_folder.h"
#include "reshard/checkpoint/store.h"

int64_t run_newest_checkpoint(const char *run) {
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

static json_t *last_metrics(const char *run) {
    char *path = run_folder_log(run, LOG_METRICS);
    LogReader log = log_reader_open(path);
    json_t *row = log_reader_last_row(&log);
    log_reader_close(&log);
    free(path);
    return row;
}

json_t *run_status_read(const char *run) {
    json_t *metrics = last_metrics(run), *steps = NULL;
    json_int_t step = row_step(metrics);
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
