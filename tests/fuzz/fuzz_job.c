// Job files and overrides. Parts: the file, then overrides, a line each.
#include "orchestrator/spec/job_file.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

// What a run saves must load back to the same job, or it could not resume.
static void check_round_trip(const Job *job) {
    Buffer first = {0}, second = {0};
    job_write(job, &first);
    Job again;
    Error error;
    if (job_load_stored(&again, fuzz_write("saved.yaml", (FuzzBytes){first.data, first.size}), &error)) {
        job_write(&again, &second);
        if (strcmp(first.data, second.data) != 0)
            fatal("this job\n%s\nloads back as\n%s", first.data, second.data);
        job_free(&again);
    } else if (!strstr(error.message, "too large")) {
        fatal("a saved job does not load: %s", error.message);
    }
    buffer_free(&first);
    buffer_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size);
    const char *path = fuzz_write("job.yaml", fuzz_part(&rest));
    char *lines = fuzz_text(rest), *overrides[16];
    int count = 0;
    for (char *next = lines; next && *next && count < (int)LENGTH(overrides);)
        overrides[count++] = strsep(&next, "\n");
    Job job;
    Error error;
    if (job_load(&job, path, overrides, count, &error)) {
        check_round_trip(&job);
        job_free(&job);
    }
    free(lines);
    return 0;
}
