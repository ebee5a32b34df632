// tool_files angles MODEL POSITIONS        writes rope_angles as raw floats
// tool_files open MODEL [random]           describes the source as JSON
// tool_files export MODEL TO DTYPE TP DP   loads and exports on TP × DP members; DTYPE may be "same"
#include "base/log.h"
#include "model/files/export.h"
#include "model/files/folder.h"
#include "model/rope.h"
#include "tests/model/exporters.h"

#include <inttypes.h>
#include <string.h>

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

static void load(Shards *master, const void *source) {
    model_source_load(source, master, 0, NULL);
}

static int export_model(const ModelSource *source, char **arguments) {
    ModelExport export = {source, source->dtype};
    for (size_t dtype = 0; dtype < LENGTH(CONFIG_DTYPES); dtype++)
        if (strcmp(arguments[1], CONFIG_DTYPES[dtype]) == 0)
            export.dtype = (Dtype)dtype;
    Mesh mesh = {.tp = number(arguments[2]), .dp = number(arguments[3]), .partitioned = true};
    Exporters members = exporters_create(&source->table, mesh, load, source);
    Error error;
    bool ok = exporters_export(&members, export, arguments[0], &error);
    exporters_free(&members);
    return ok ? EXIT_DONE : log_bad_input(&error);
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
