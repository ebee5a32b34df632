// `baton export`: a checkpoint's weights as a Hugging Face folder, from one process with no MPI and no GPU.
#include "orchestrator/cli/commands.h"

#include "base/log.h"
#include "model/files/folder.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/lora.h"
#include "orchestrator/spec/paths.h"
#include "orchestrator/store/model_records.h"
#include "orchestrator/store/run_export.h"
#include "orchestrator/store/run_folder.h"
#include "orchestrator/store/run_model.h"
#include "reshard/checkpoint/part.h"
#include "reshard/checkpoint/store.h"

#include <getopt.h>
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

static bool parse_dtype(const char *text, JobExport *dtype, Error *error) {
    static const char *const names[] = {[JOB_EXPORT_AUTO] = "auto",
                                        [JOB_EXPORT_BF16] = "bf16",
                                        [JOB_EXPORT_FP16] = "fp16",
                                        [JOB_EXPORT_FP32] = "fp32"};
    for (*dtype = 0; *dtype < LENGTH(names); ++*dtype)
        if (strcmp(text, names[*dtype]) == 0)
            return true;
    return error_set(error, "--dtype takes auto, bf16, fp16 or fp32, not \"%s\"", text);
}

static bool parse_format(const char *text, Export *export, Error *error) {
    export->has_format = true;
    for (export->format = 0; export_format_names[export->format]; export->format++)
        if (strcmp(text, export_format_names[export->format]) == 0)
            return true;
    return error_set(error, "--format takes auto, adapter or merged, not \"%s\"", text);
}

// The folder is put in place by its name, which must be neither "." nor a link.
static char *true_path(const char *path) {
    char *existing = realpath(path, NULL);
    return existing ? existing : path_absolute(".", path);
}

static bool parse_arguments(Export *export, int argc, char **argv, Error *error) {
    enum { OPERAND = 1, NO_VALUE = ':' };
    static const struct option options[] = {{"to", required_argument, NULL, 't'},
                                            {"step", required_argument, NULL, 's'},
                                            {"dtype", required_argument, NULL, 'd'},
                                            {"format", required_argument, NULL, 'f'},
                                            {0}};
    const char *to = "";
    bool ok = true;
    optind = 2;
    for (int at = optind, found; ok && (found = getopt_long(argc, argv, "-:", options, NULL)) != -1;
         at = optind) {
        if (found == 't')
            to = optarg;
        else if (found == 's')
            ok = parse_step(optarg, &export->step, error);
        else if (found == 'd')
            ok = parse_dtype(optarg, &export->dtype, error);
        else if (found == 'f')
            ok = parse_format(optarg, export, error);
        else if (found == OPERAND && !export->run)
            export->run = optarg;
        else if (found == NO_VALUE)
            ok = error_set(error, "%s needs a value: see `baton export --help`", argv[at]);
        else
            ok = error_set(error, "unexpected argument \"%s\": see `baton export --help`", argv[at]);
    }
    if (ok && (!export->run || !to[0]))
        return error_set(error, "a run's folder and --to DIR are needed: see `baton export --help`");
    export->to = ok ? true_path(to) : NULL;
    return ok;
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
    Export export = {.step = NEWEST, .dtype = JOB_EXPORT_NONE};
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
