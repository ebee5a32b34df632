// `baton export`: a checkpoint's weights as a Hugging Face folder, from one process with no MPI and no GPU.
#include "orchestrator/cli/commands.h"

#include "base/log.h"
#include "model/files/folder.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/lora.h"
#include "orchestrator/spec/paths.h"
#include "orchestrator/store/model_records.h"
#include "orchestrator/store/run_export.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/store/run_model.h"
#include "reshard/checkpoint/part.h"
#include "reshard/checkpoint/store.h"

#include <inttypes.h>
#include <string.h>

enum { NEWEST = -1 };

typedef struct {
    const char *run;
    char *to;
    int64_t step;    // or NEWEST
    JobExport dtype; // JOB_EXPORT_NONE leaves it to the job
    JobFormat format;
    bool has_format;
    Job job;
    bool has_job;
    Assets assets;
    const char *checkpoint; // the folder that is being read
    const PartRecord *policy;
    bool is_damaged, is_target_at_fault;
} Export;

static bool parse_step(const char *text, int64_t *step, Error *error) {
    enum { MAX_DIGITS = 18 };
    size_t digits = strspn(text, "0123456789");
    *step = strtoll(text, NULL, 10);
    return (digits >= 1 && digits <= MAX_DIGITS && !text[digits]) ||
           error_set(error, "--step takes a step's number, not \"%s\"", text);
}

// The folder is put in place by its name, which must be neither "." nor a link.
static char *true_path(const char *path) {
    char *existing = realpath(path, NULL);
    return existing ? existing : path_absolute(".", path);
}

static bool parse_arguments(Export *export, int argc, char **argv, Error *error) {
    static const char *const dtypes[] = {"auto", "bf16", "fp16", "fp32", NULL}; // of JobExport
    enum { TO, STEP, DTYPE, FORMAT };
    Option options[] = {{"--to", .is_needed = true},
                        {"--step"},
                        {"--dtype", NULL, dtypes},
                        {"--format", NULL, export_format_names},
                        {0}};
    Operands run = {1, 1, "a run's folder is needed"};
    if (!options_parse(argc, argv, options, &run, error))
        return false;
    *export = (Export){.run = run.items[0],
                       .to = true_path(options[TO].value),
                       .step = NEWEST,
                       .dtype = options[DTYPE].value ? (JobExport)options[DTYPE].choice : JOB_EXPORT_NONE,
                       .format = (JobFormat)options[FORMAT].choice,
                       .has_format = options[FORMAT].value != NULL};
    return !options[STEP].value || parse_step(options[STEP].value, &export->step, error);
}

static bool load_job(Export *export, Error *error) {
    if (!folder_holds(export->run, "job.yaml"))
        return error_set(error, "%s: not a run's folder: it has no job.yaml", export->run);
    char *path = path_join(export->run, "job.yaml");
    export->has_job = job_load_stored(&export->job, path, error);
    free(path);
    if (!export->has_job)
        return false;
    Job *job = &export->job;
    if (export->dtype != JOB_EXPORT_NONE)
        job->export.dtype = export->dtype;
    if (export->has_format)
        job->export.format = export->format;
    const char *objection = lora_export_objection(job);
    return !objection || error_set(error, "--format: %s", objection);
}

static bool has_wanted_step(const Export *export, const StoredCheckpointList *list, Error *error) {
    if (list->count == 0)
        return error_set(error, "%s: the run has no checkpoint", export->run);
    Buffer steps = {0};
    bool found = export->step == NEWEST;
    for (size_t i = list->count; i-- > 0;) {
        found |= list->items[i].step == export->step;
        buffer_format(&steps, "%s%" PRId64, steps.size ? ", " : "", list->items[i].step);
    }
    if (!found)
        error_format(error, "%s: there is no checkpoint of step %" PRId64 ", only of %s", export->run,
                     export->step, buffer_text(&steps));
    buffer_free(&steps);
    return found;
}

static bool open_model(Export *export, Error *error) {
    const Job *job = &export->job;
    if (!model_records_open_policy(&export->assets, job, export->run, error))
        return false;
    model_source_add_adapters(&export->assets.source, job_lora(job));
    return model_export_check_contents(export->to, error) &&
           model_export_check(&export->assets.source, export->to, error);
}

static bool copy_master(void *context, const TensorSet *to, Error *error) {
    Export *export = context;
    return part_copy_master(export->checkpoint, export->policy, to, &export->is_damaged, error);
}

static bool add_tokenizer(void *context, const char *folder, Error *error) {
    const Export *export = context;
    return run_model_add_tokenizer(&export->job, &export->assets, folder, error);
}

static bool write_model(Export *export, const char *folder, const Manifest *manifest, Error *error) {
    const ModelSource *source = &export->assets.source;
    const PartRecord *policy = parts_find(&manifest->parts, PART_POLICY);
    json_t *inputs = run_inputs(&export->assets, 0);
    json_object_del(inputs, "data.train"); // an export needs no data
    bool ok = (run_inputs_check(inputs, manifest->inputs, error) || error_wrap(error, "%s", folder)) &&
              (policy || error_set(error, "%s: it has no part `" PART_POLICY "`", folder));
    json_decref(inputs);
    if (!ok)
        return false;
    export->checkpoint = folder;
    export->policy = policy;
    ModelExport model =
        run_export(&export->job, source, policy->updates, run_sampler_rounded(export->run, manifest->step));
    model.copy_master = copy_master;
    model.add_files = add_tokenizer;
    model.context = export;
    ok = model_export(&model, export->to, error);
    export->is_target_at_fault = !export->is_damaged;
    return ok;
}

static bool export_checkpoint(Export *export, const StoredCheckpoint *checkpoint, Error *error) {
    Manifest manifest;
    ManifestVerdict scores = checkpoint_store_read(&manifest, checkpoint, error);
    export->is_damaged = scores == MANIFEST_DAMAGED;
    bool ok = scores == MANIFEST_WHOLE &&
              run_folder_owns(export->run, checkpoint->folder, &manifest, error) &&
              write_model(export, checkpoint->folder, &manifest, error);
    if (ok)
        log_info("the model of step %" PRId64 " is in %s", checkpoint->step, export->to);
    manifest_free(&manifest);
    return ok;
}

static bool export_wanted(Export *export, const StoredCheckpointList *list, Error *error) {
    for (size_t i = 0; i < list->count; i++) {
        if (export->step != NEWEST && list->items[i].step != export->step)
            continue;
        if (export_checkpoint(export, &list->items[i], error))
            return true;
        if (export->step != NEWEST || !export->is_damaged || i + 1 == list->count)
            break;
        log_warning("%s; trying the checkpoint before it", error->message);
    }
    return false;
}

static bool export_run(Export *export, Error *error) {
    char *store = run_folder_checkpoints(export->run);
    StoredCheckpointList list = {0};
    // The model may be a download away, so a running job's checkpoints are listed again after it.
    bool ok = load_job(export, error) && checkpoint_store_list(&list, store, error) &&
              has_wanted_step(export, &list, error) && open_model(export, error);
    checkpoint_store_list_free(&list);
    ok = ok && checkpoint_store_list(&list, store, error) && has_wanted_step(export, &list, error) &&
         export_wanted(export, &list, error);
    checkpoint_store_list_free(&list);
    free(store);
    return ok;
}

int command_export(int argc, char **argv) {
    Export export = {0};
    Error error;
    bool ok = parse_arguments(&export, argc, argv, &error) && export_run(&export, &error);
    assets_close(&export.assets);
    if (export.has_job)
        job_free(&export.job);
    free(export.to);
    if (!ok && export.is_target_at_fault)
        fatal("%s", error.message);
    return ok ? EXIT_DONE : log_bad_input(&error);
}
