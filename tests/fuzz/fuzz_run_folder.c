// What a resumed run, and the status of a stopped one, read back.
// Parts: a checkpoint's manifest.json, metrics.jsonl, samples.jsonl.
#include "base/files.h"
#include "base/integers.h"
#include "orchestrator/control/run_status.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/store/run_folder.h"
#include "reshard/checkpoint/manifest.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

enum { STEP = 2 };

static const Job *the_job(void) {
    static const char text[] = "{model: model, task: reverse, steps: 9, output: run}";
    static Job job;
    Error error;
    if (!job.output)
        REQUIRE(job_load(&job, fuzz_write("job.yaml", (FuzzBytes){text, strlen(text)}), NULL, 0, &error));
    return &job;
}

static void resume(int32_t step) {
    RunFolder folder;
    Error error;
    if (run_folder_claim(&folder, the_job(), &error))
        REQUIRE(run_folder_begin(&folder, step, &error));
    run_folder_close(&folder);
}

// A log may lose its end or gain a line end, and nothing else.
static void check_kept(FuzzBytes written) {
    char *path = path_join(the_job()->output, "metrics.jsonl");
    Buffer kept = {0};
    Error error;
    REQUIRE(file_read(path, &kept, &error));
    REQUIRE(kept.size <= written.size + 1 &&
            memcmp(buffer_text(&kept), written.data, SMALLER(kept.size, written.size)) == 0);
    buffer_free(&kept);
    free(path);
}

// A fuzzer cannot guess a checksum, so a manifest that is sound but for that is also written anew.
static void check_round_trip(FuzzBytes text) {
    json_t *json = json_loadb(text.data, text.size, 0, NULL);
    Manifest given = {STEP, .inputs = json_object_get(json, "inputs"),
                      .state = json_object_get(json, "state")};
    Error error;
    if (parts_add(&given.parts, json_object_get(json, "parts")) && json_is_object(given.inputs) &&
        json_is_object(given.state) && manifest_write(&given, fuzz_folder(), &error)) {
        Manifest read;
        if (manifest_read(&read, fuzz_folder(), &error) != MANIFEST_WHOLE)
            fatal("%s", error.message);
        REQUIRE(read.parts.count == given.parts.count && json_equal(read.state, given.state));
        manifest_free(&read);
    }
    free(given.parts.items);
    json_decref(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!folder_exists(the_job()->output))
        resume(0);
    FuzzBytes rest = fuzz_bytes(data, size), manifest = fuzz_part(&rest), metrics = fuzz_part(&rest);
    fuzz_write("run/checkpoints/step-2/manifest.json", manifest);
    fuzz_write("run/metrics.jsonl", metrics);
    fuzz_write("run/samples.jsonl", rest);
    json_t *status = run_status_read(the_job()->output);
    REQUIRE(status);
    json_decref(status);
    resume(STEP);
    check_kept(metrics);
    check_round_trip(manifest);
    return 0;
}
