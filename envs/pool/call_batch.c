#include "envs/pool/call_batch.h"

#include <math.h>
#include <string.h>

void call_batch_add(Buffer *batch, CallRoute route, json_t *message) {
    REQUIRE(message);
    buffer_append(batch, &route, sizeof route);
    pack_json(batch, message);
    json_decref(message);
}

bool call_batch_next(const Buffer *batch, size_t *offset, CallRequest *request) {
    if (*offset == batch->size)
        return false;
    REQUIRE(batch->size - *offset > sizeof request->route);
    memcpy(&request->route, batch->data + *offset, sizeof request->route);
    Packed rest = {batch->data + *offset + sizeof request->route, batch->data + batch->size, true};
    request->message = unpack_json(&rest);
    REQUIRE(request->message);
    *offset = (size_t)(rest.at - batch->data);
    return true;
}

void call_batch_write_answer(Buffer *answer, PoolReport report, const json_t *replies) {
    buffer_append(answer, &report, sizeof report);
    pack_json(answer, replies);
}

void call_batch_add_report(PoolReport *sum, const void *answer, size_t size) {
    PoolReport report;
    REQUIRE(size >= sizeof report);
    memcpy(&report, answer, sizeof report);
    *sum = (PoolReport){report.workers, sum->replaced + report.replaced, fmax(sum->waited, report.waited)};
}

json_t *call_batch_read_replies(const void *answer, size_t size) {
    REQUIRE(size >= sizeof(PoolReport));
    const char *bytes = answer;
    json_t *replies = unpack_json(&(Packed){bytes + sizeof(PoolReport), bytes + size, true});
    REQUIRE(replies);
    return replies;
}
