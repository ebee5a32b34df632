// tool_files angles MODEL POSITIONS        writes rope_angles as raw floats
// tool_files open MODEL [random]           describes the source as JSON
// tool_files export MODEL TO DTYPE TP DP   loads and exports on TP × DP members; DTYPE may be "same"
#include "base/log.h"
#include "model/files/export.h"
#include "model/files/folder.h"
#include "tests/support/host_shards.h"
#include "tests/support/thread_group.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const ModelSource *source;
    const char *folder;
    Dtype dtype;
    Layout layout;
    int status;
} Job;

static int32_t number(const char *text) {
    return (int32_t)strtol(text, NULL, 10);
}

static void write_angles(const ModelConfig *config, int32_t positions) {
    size_t count = (size_t)positions * (size_t)config->head_dim;
    float *angles = NEW(float, count);
    rope_angles(angles, config, positions);
    fwrite(angles, sizeof *angles, count, stdout);
    free(angles);
}

static void describe(const ModelSource *source) {
    json_t *ids = json_array();
    for (size_t i = 0; i < source->eos_ids.count; i++)
        json_array_append_new(ids, json_integer(source->eos_ids.items[i]));
    json_t *json = json_pack("{s:s, s:s, s:o, s:I, s:o}", "folder", source->folder, "dtype",
                             CONFIG_DTYPES[source->dtype], "eos_ids", ids, "elements",
                             (json_int_t)source->table.elements, "fingerprint",
                             json_sprintf("%016" PRIx64, source->fingerprint));
    json_dumpf(json, stdout, 0);
    json_decref(json);
}

static void export_member(Group *group, void *context) {
    Job *job = context;
    Shards master = host_shards_create(&job->source->table, job->layout, group->member, DTYPE_F32);
    model_source_load(job->source, &master, 0, NULL);
    Error error;
    if (!model_export(&(ModelExport){job->source, job->dtype, &master}, group, job->folder, &error) &&
        group->member == 0)
        job->status = log_bad_input(&error);
    host_shards_free(&master);
}

static int export_model(const ModelSource *source, char **arguments) {
    Job job = {source, arguments[0], source->dtype, {number(arguments[2]), number(arguments[3]), true}};
    for (size_t dtype = 0; dtype < LENGTH(CONFIG_DTYPES); dtype++)
        if (strcmp(arguments[1], CONFIG_DTYPES[dtype]) == 0)
            job.dtype = (Dtype)dtype;
    thread_group_run(job.layout.tp * job.layout.dp, export_member, &job);
    return job.status;
}

int main(int count, char **arguments) {
    REQUIRE(count >= 3);
    ModelSource source;
    Error error;
    if (!model_source_open(&source, arguments[2], count == 4, &error))
        return log_bad_input(&error);
    int status = EXIT_DONE;
    if (strcmp(arguments[1], "angles") == 0 && count == 4)
        write_angles(&source.config, number(arguments[3]));
    else if (strcmp(arguments[1], "export") == 0 && count == 7)
        status = export_model(&source, arguments + 3);
    else
        describe(&source);
    model_source_close(&source);
    return status;
}
