// The body of a reward server's reply, on its way to the pool.
#include "envs/serve/openrlhf.h"
#include "envs/serve/serve.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes body = fuzz_bytes(data, size);
    Error error = {""};
    json_t *result = openrlhf_read_reply(body.data, body.size, &error);
    REQUIRE(result || error.message[0]);
    Wire wire = {0};
    if (result)
        serve_result(&wire, NULL, result);
    else
        serve_error(&wire, NULL, error.message);

    // No reply may cost the worker its life, and with it the other requests under way.
    Wire pool = {.in = wire.out};
    Packed frame;
    REQUIRE(wire_take(&pool, WIRE_MAX_REPLY_BYTES, &frame) == FRAME_WHOLE);
    json_t *reply = unpack_map(frame);
    REQUIRE(map_is(reply, result ? "result" : "error"));
    REQUIRE(!result || json_is_number(json_array_get(json_object_get(reply, "values"), 0)));
    json_decref(reply);
    json_decref(result);
    wire_free(&wire);
    return 0;
}
