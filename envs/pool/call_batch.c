#include "envs/pool/call_batch.h"

#include "envs/protocol/unpack.h"

#include <math.h>
#include <string.h>

// The tool's name and the fields follow it.
typedef struct {
    CallRoute route;
    uint64_t size, count; // of the fields
} Header;

void call_batch_add(Buffer *batch, CallRoute route, const char *tool, const Fields *fields) {
    buffer_append(batch, &(Header){route, fields->bytes.size, fields->count}, sizeof(Header));
    buffer_append(batch, tool ? tool : "", tool ? strlen(tool) + 1 : 1);
    buffer_append(batch, buffer_text(&fields->bytes), fields->bytes.size);
}

bool call_batch_next(const Buffer *batch, size_t *offset, CallRequest *request) {
    if (*offset == batch->size)
        return false;
    Header header;
    REQUIRE(batch->size - *offset > sizeof header);
    memcpy(&header, batch->data + *offset, sizeof header);
    char *tool = batch->data + *offset + sizeof header, *fields = tool + strlen(tool) + 1;
    *request = (CallRequest){header.route, tool, {{fields, header.size}, (uint32_t)header.count}};
    *offset = (size_t)(fields - batch->data) + header.size;
    REQUIRE(*offset <= batch->size);
    return true;
}

void call_batch_begin_answer(Buffer *answer, PoolReport report) {
    buffer_append(answer, &report, sizeof report);
}

void call_batch_add_reply(Buffer *answer, int32_t target, const Buffer *reply) {
    buffer_append(answer, &target, sizeof target);
    buffer_append(answer, reply->data, reply->size);
}

void call_batch_add_report(PoolReport *sum, const void *answer, size_t size) {
    PoolReport report;
    REQUIRE(size >= sizeof report);
    memcpy(&report, answer, sizeof report);
    *sum = (PoolReport){report.workers, sum->replaced + report.replaced, fmax(sum->waited, report.waited)};
}

json_t *call_batch_read_replies(const void *answer, size_t size) {
    REQUIRE(size >= sizeof(PoolReport));
    Packed rest = {(const char *)answer + sizeof(PoolReport), (const char *)answer + size};
    json_t *replies = json_array();
    while (rest.at < rest.end) {
        int32_t target;
        memcpy(&target, rest.at, sizeof target);
        rest.at += sizeof target;
        json_t *reply = unpack_next(&rest);
        REQUIRE(json_is_object(reply)); // the pool has read it before
        json_object_set_new(reply, "target", json_integer(target));
        json_array_append_new(replies, reply);
    }
    return replies;
}
