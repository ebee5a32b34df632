#include "orchestrator/store/run_export.h"

#include "base/files.h"
#include "orchestrator/spec/lora.h"
#include "orchestrator/store/log_reader.h"
#include "orchestrator/store/run_folder.h"

#include <string.h>

char *run_export_folder(const char *run) {
    return path_join(run, "model");
}

bool run_sampler_rounded(const char *run, int64_t step) {
    char *path = run_folder_log(run, LOG_LAUNCHES);
    LogReader log = log_reader_open(path);
    bool rounded = false;
    for (json_t *launch; (launch = log_reader_next_row(&log)); json_decref(launch)) {
        const char *device = json_string_value(json_object_get(json_object_get(launch, "rollout"), "device"));
        // A launch is logged with the step that it resumes after.
        if (device && row_step(launch) < LARGER(step, 1))
            rounded = strncmp(device, "CPU", strlen("CPU")) != 0;
    }
    log_reader_close(&log);
    free(path);
    return rounded;
}

// One that changes no value.
static Dtype dtype_of_source(const ModelSource *source) {
    for (int32_t i = 0; i < source->table.count; i++)
        if (source->weights.places[i].dtype != source->dtype)
            return DTYPE_F32;
    return source->dtype;
}

// Most changes of a run are smaller than a 16-bit weight's last digit, so any other would be another policy.
static Dtype dtype_evaluated(const Job *job, const ModelSource *source, int64_t updates,
                             bool sampler_rounded) {
    bool has_adapters = source->lora.rank > 0;
    if (updates == 0 && !source->random && (!has_adapters || job_merges_adapters(job)))
        return dtype_of_source(source);
    return sampler_rounded && !has_adapters ? DTYPE_BF16 : DTYPE_F32;
}

ModelExport run_export(const Job *job, const ModelSource *source, int64_t updates, bool sampler_rounded) {
    Dtype evaluated = dtype_evaluated(job, source, updates, sampler_rounded);
    const Dtype dtypes[] = {[JOB_EXPORT_AUTO] = evaluated,
                            [JOB_EXPORT_BF16] = DTYPE_BF16,
                            [JOB_EXPORT_FP16] = DTYPE_F16,
                            [JOB_EXPORT_FP32] = DTYPE_F32,
                            [JOB_EXPORT_NONE] = evaluated};
    return (ModelExport){source, dtypes[job->export.dtype], .merges = job_merges_adapters(job),
                         .seed = job->seed,
                         .base_name = source->pinned_name ? source->pinned_name : job->model.name};
}
