#include "envs/pool/errand.h"

#include "envs/protocol/unpack.h"

#include <math.h>
#include <string.h>

// The tool's name and the fields follow it.
typedef struct {
    CallRoute route;
    uint64_t size, count; // of the fields
} Header;

void errand_add(Buffer *errand, CallRoute route, const char *tool, const Fields *fields) {
    buffer_append(errand, &(Header){route, fields->bytes.size, fields->count}, sizeof(Header));
    buffer_append(errand, tool ? tool : "", tool ? strlen(tool) + 1 : 1);
    buffer_append(errand, buffer_text(&fields->bytes), fields->bytes.size);
}

bool errand_next(const Buffer *errand, size_t *offset, CallRequest *request) {
    if (*offset == errand->size)
        return false;
    Header header;
    REQUIRE(errand->size - *offset > sizeof header);
    memcpy(&header, errand->data + *offset, sizeof header);
    char *tool = errand->data + *offset + sizeof header, *fields = tool + strlen(tool) + 1;
    *request = (CallRequest){header.route, tool, {{fields, header.size}, (uint32_t)header.count}};
    *offset = (size_t)(fields - errand->data) + header.size;
    REQUIRE(*offset <= errand->size);
    return true;
}

void errand_begin_answer(Buffer *answer, PoolReport report) {
    buffer_append(answer, &report, sizeof report);
}

void errand_add_reply(Buffer *answer, int32_t target, const Buffer *reply) {
    buffer_append(answer, &target, sizeof target);
    buffer_append(answer, reply->data, reply->size);
}

void errand_add_report(PoolReport *sum, const void *answer, size_t size) {
    PoolReport report;
    REQUIRE(size >= sizeof report);
    memcpy(&report, answer, sizeof report);
    *sum = (PoolReport){report.workers, sum->replaced + report.replaced, fmax(sum->waited, report.waited)};
}

json_t *errand_read_replies(const void *answer, size_t size) {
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
