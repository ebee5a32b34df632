// What reaches a job and its users from outside. Parts: a request, mpirun's output, a status.
#include "base/terminal.h"
#include "orchestrator/cli/status_table.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/control/request.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void read_request(FuzzBytes text) {
    Error error;
    json_t *request = request_parse(text.data, text.size, &error);
    json_t *result = request ? json_object() : request_refusal(error.message);
    if (request)
        request_add_settings(request, result);
    REQUIRE(result);
    json_decref(result);
    json_decref(request);
}

static void read_events(FuzzBytes text) {
    Buffer output = {0};
    buffer_append(&output, text.data, text.size);
    FILE *nowhere = fopen("/dev/null", "we");
    REQUIRE(nowhere);
    for (json_t *event; (event = rank_event_take(&output, nowhere)); json_decref(event))
        rank_event_is(event, EVENT_HEARTBEAT);
    REQUIRE(!memchr(buffer_text(&output), '\n', output.size));
    fclose(nowhere);
    buffer_free(&output);
}

static void show_status(FuzzBytes text) {
    json_t *status = json_loadb(text.data, text.size, 0, NULL);
    Buffer table = {0};
    status_table("run", status, &table);
    char *shown;
    size_t size;
    FILE *terminal = open_memstream(&shown, &size);
    REQUIRE(terminal && terminal_print(terminal, buffer_text(&table)) && fclose(terminal) == 0);
    REQUIRE(!strpbrk(shown, "\033\r\a"));
    free(shown);
    buffer_free(&table);
    json_decref(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes rest = fuzz_bytes(data, size);
    read_request(fuzz_part(&rest));
    read_events(fuzz_part(&rest));
    show_status(rest);
    return 0;
}
