// The body of a reward server's reply, on its way to the pool.
#include "envs/protocol/wire.h"
#include "envs/serve/openrlhf.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FuzzBytes body = fuzz_bytes(data, size);
    Error error = {""};
    json_t *result = openrlhf_read_reply(body.data, body.size, &error);
    REQUIRE(result || error.message[0]);
    Wire wire = {0};
    bool has_result = result;
    wire_reply(&wire, NULL, "result",
               result ? result : json_pack("{s:o}", "message", text_or_null(error.message)));

    // No reply may cost the worker its life, and with it the other requests under way.
    json_t *reply = wire_take(&(Wire){.in = wire.out});
    REQUIRE(reply);
    REQUIRE(!has_result || json_is_number(json_array_get(json_object_get(reply, "values"), 0)));
    json_decref(reply);
    wire_free(&wire);
    return 0;
}
