#include "orchestrator/store/log_repair.h"

#include "base/files.h"
#include "base/log.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    off_t kept;
    bool lacks_line_end;
    long long last, present, first_missing; // steps
    long long damaged_step;                 // of the first line that is cut or spoilt, or 0
} Scan;

static void note_step(Scan *scan, long long step) {
    if (step > scan->last + 1 && !scan->first_missing)
        scan->first_missing = scan->last + 1;
    if (step > scan->last) {
        scan->present++;
        scan->last = step;
    }
}

// Each line begins with its step, which may be all that is left of it.
static void note_damage(Scan *scan, const char *text, int32_t last_step) {
    static const char start[] = "{\"step\":";
    char *end = NULL;
    long long step = strncmp(text, start, strlen(start)) == 0 ? strtoll(text + strlen(start), &end, 10) : 0;
    if (end && *end == ',' && step <= last_step && !scan->damaged_step)
        scan->damaged_step = step;
}

// Whole lines after a spoilt one stay.
static Scan scan_through(FILE *log, int32_t last_step) {
    Scan scan = {0};
    char *text = NULL;
    size_t capacity = 0;
    rewind(log);
    for (ssize_t size; last_step > 0 && (size = getline(&text, &capacity, log)) > 0;) {
        json_t *line = json_loadb(text, (size_t)size, JSON_ALLOW_NUL, NULL);
        long long step = line ? json_integer_value(json_object_get(line, "step")) : -1;
        json_decref(line);
        if (step > last_step)
            break;
        if (step < 0) {
            note_damage(&scan, text, last_step);
            continue;
        }
        note_step(&scan, step);
        scan.kept = ftello(log);
        scan.lacks_line_end = text[size - 1] != '\n';
    }
    free(text);
    return scan;
}

bool log_repair(FILE *log, const char *path, int32_t step, bool has_each_step, Error *error) {
    Scan scan = scan_through(log, step);
    if (has_each_step && scan.present < step)
        log_warning(
            "%s has been cut off or damaged, and lacks %lld of the %d steps that are done, first step "
            "%lld; the weights are whole, and the run goes on with that gap",
            path, step - scan.present, step, scan.first_missing ? scan.first_missing : scan.last + 1);
    else if (scan.damaged_step > 0)
        log_warning("%s has been cut off or damaged in step %lld; the run goes on with that gap", path,
                    scan.damaged_step);
    return (ftruncate(fileno(log), scan.kept) == 0 && fseeko(log, 0, SEEK_END) == 0 &&
            (!scan.lacks_line_end || (fputc('\n', log) != EOF && fflush(log) == 0))) ||
           file_error(error, path, "shorten");
}
