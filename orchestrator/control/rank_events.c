#include "orchestrator/control/rank_events.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// ASCII's record separator keeps it out of ordinary text.
static const char mark[] = "\036baton ";

static bool is_supervised;

void rank_events_open(void) {
    is_supervised = getenv(SUPERVISED_VARIABLE) != NULL;
}

bool rank_is_supervised(void) {
    return is_supervised;
}

void rank_event_send(const char *kind, json_t *fields) {
    if (is_supervised && fields) {
        json_object_set_new(fields, "note", json_string(kind));
        // One write keeps the line whole among those of other threads and ranks.
        char *json = json_dumps(fields, JSON_COMPACT), *line = string_format("%s%s\n", mark, json);
        if (TEMP_FAILURE_RETRY(write(STDOUT_FILENO, line, strlen(line))) < 0)
            _exit(EXIT_FAILED); // mpirun has gone, and with it anyone who could read a message
        free(line);
        free(json);
    }
    json_decref(fields);
}

json_t *rank_event_take(Buffer *output, FILE *rest) {
    json_t *event = NULL;
    size_t taken = 0;
    for (const char *end;
         !event && (end = memchr(buffer_text(output) + taken, '\n', output->size - taken));) {
        const char *line = output->data + taken,
                   *marked = memmem(line, (size_t)(end - line), mark, strlen(mark));
        taken += (size_t)(end - line) + 1;
        fwrite(line, 1, (size_t)((marked ? marked : end + 1) - line), rest);
        if (marked)
            event = json_loadb(marked + strlen(mark), (size_t)(end - marked) - strlen(mark), 0, NULL);
    }
    if (taken > 0) {
        memmove(output->data, output->data + taken, output->size - taken);
        buffer_truncate(output, output->size - taken);
        fflush(rest);
    }
    return event;
}

bool rank_event_is(const json_t *event, const char *kind) {
    const char *given = json_string_value(json_object_get(event, "note"));
    return given && strcmp(given, kind) == 0;
}
