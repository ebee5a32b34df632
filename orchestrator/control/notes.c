#include "orchestrator/control/notes.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// ASCII's record separator keeps it out of ordinary text.
static const char mark[] = "\036baton ";

static bool are_read;

void notes_open(void) {
    are_read = getenv(NOTES_VARIABLE) != NULL;
}

bool notes_are_read(void) {
    return are_read;
}

void notes_write(json_t *note) {
    if (are_read) {
        // One write keeps the line whole among those of other threads and ranks.
        char *json = json_dumps(note, JSON_COMPACT), *line = string_format("%s%s\n", mark, json);
        if (TEMP_FAILURE_RETRY(write(STDOUT_FILENO, line, strlen(line))) < 0)
            _exit(EXIT_FAILED); // mpirun has gone, and with it anyone who could read a message
        free(line);
        free(json);
    }
    json_decref(note);
}

json_t *notes_take(Buffer *output, FILE *rest) {
    json_t *note = NULL;
    size_t taken = 0;
    for (const char *end; !note && (end = memchr(buffer_text(output) + taken, '\n', output->size - taken));) {
        const char *line = output->data + taken,
                   *marked = memmem(line, (size_t)(end - line), mark, strlen(mark));
        taken += (size_t)(end - line) + 1;
        fwrite(line, 1, (size_t)((marked ? marked : end + 1) - line), rest);
        if (marked)
            note = json_loadb(marked + strlen(mark), (size_t)(end - marked) - strlen(mark), 0, NULL);
    }
    if (taken > 0) {
        memmove(output->data, output->data + taken, output->size - taken);
        buffer_truncate(output, output->size - taken);
        fflush(rest);
    }
    return note;
}

bool note_is(const json_t *note, const char *kind) {
    const char *given = json_string_value(json_object_get(note, "note"));
    return given && strcmp(given, kind) == 0;
}
