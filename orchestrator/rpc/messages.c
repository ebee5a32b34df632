#include "orchestrator/rpc/messages.h"

#include <msgpack.h>
#include <string.h>

// A message is a run of msgpack values. One description of it both writes and reads, so the two
// cannot disagree. All ranks run one build, so a message that does not parse is a bug.
typedef struct {
    msgpack_packer *packer; // NULL when reading
    const Buffer *body;
    size_t offset;
    msgpack_unpacked value;
} Wire;

static msgpack_object next_value(Wire *wire) {
    REQUIRE(msgpack_unpack_next(&wire->value, wire->body->data, wire->body->size, &wire->offset) > 0);
    return wire->value.data;
}

static int64_t wire_integer(Wire *wire, int64_t value) {
    if (!wire->packer)
        return next_value(wire).via.i64;
    msgpack_pack_int64(wire->packer, value);
    return value;
}

static double wire_real(Wire *wire, double value) {
    if (!wire->packer) {
        // Some versions of the library write a whole number as an integer.
        msgpack_object read = next_value(wire);
        bool is_real = read.type == MSGPACK_OBJECT_FLOAT64 || read.type == MSGPACK_OBJECT_FLOAT32;
        return is_real ? read.via.f64 : (double)read.via.i64;
    }
    msgpack_pack_double(wire->packer, value);
    return value;
}

static Bytes wire_bytes(Wire *wire, Bytes value) {
    if (!wire->packer) {
        msgpack_object_bin bin = next_value(wire).via.bin;
        return (Bytes){bin.ptr, bin.size};
    }
    msgpack_pack_bin(wire->packer, value.size);
    msgpack_pack_bin_body(wire->packer, value.data, value.size);
    return value;
}

// Of four-byte items. NULL stays NULL.
static void *wire_array(Wire *wire, void *items, int32_t count) {
    Bytes bytes = wire_bytes(wire, (Bytes){items, items ? 4 * (size_t)count : 0});
    if (wire->packer)
        return items;
    return bytes.size ? memory_clone(bytes.data, bytes.size, 1) : NULL;
}

#define INTEGER(field) ((field) = (__typeof__(field))wire_integer(wire, (int64_t)(field)))
#define REAL(field) ((field) = (__typeof__(field))wire_real(wire, field))
#define BYTES(field) ((field) = wire_bytes(wire, field))
#define ARRAY(field, count) ((field) = wire_array(wire, field, count))

static Episode wire_episode(Wire *wire, Episode episode) {
    INTEGER(episode.id);
    INTEGER(episode.group);
    INTEGER(episode.prompt_length);
    INTEGER(episode.completion_length);
    INTEGER(episode.turn);
    INTEGER(episode.ending);
    REAL(episode.entropy);
    REAL(episode.advantage);
    REAL(episode.weight);
    ARRAY(episode.tokens, episode.prompt_length + episode.completion_length);
    ARRAY(episode.logprobs, episode.completion_length);
    ARRAY(episode.versions, episode.completion_length);
    ARRAY(episode.reference_logprobs, episode.completion_length);
    ARRAY(episode.start_logprobs, episode.completion_length);
    ARRAY(episode.values, episode.completion_length);
    ARRAY(episode.returns, episode.completion_length);
    ARRAY(episode.advantages, episode.completion_length);
    return episode;
}

static Message wire_message(Wire *wire, Message message) {
    INTEGER(message.kind);
    INTEGER(message.tag);
    INTEGER(message.item);
    INTEGER(message.role);
    INTEGER(message.step);
    INTEGER(message.active);
    INTEGER(message.outcome);
    INTEGER(message.preemptions);
    INTEGER(message.progress);
    INTEGER(message.sent_bytes);
    INTEGER(message.least_bytes);
    INTEGER(message.weights_hash);
    REAL(message.learning_rate);
    REAL(message.gradient_norm);
    REAL(message.totals.tokens);
    REAL(message.totals.loss);
    REAL(message.totals.kl);
    REAL(message.totals.entropy);
    REAL(message.totals.clipped);
    REAL(message.totals.stale_tokens);
    REAL(message.totals.stale_weight);
    REAL(message.totals.gap_max);
    BYTES(message.phase);
    BYTES(message.payload);
    INTEGER(message.count);
    Episode *episodes = wire->packer ? message.episodes : NEW(Episode, message.count);
    REQUIRE(episodes || message.count == 0);
    for (int32_t i = 0; i < message.count; i++) {
        Episode episode = wire_episode(wire, episodes[i]);
        if (!wire->packer)
            episodes[i] = episode;
    }
    message.episodes = episodes;
    return message;
}

static int append_to_body(void *body, const char *bytes, size_t size) {
    buffer_append(body, bytes, size);
    return 0;
}

void message_send(Link *link, Address to, const Message *message) {
    Buffer body = {0};
    msgpack_packer packer;
    msgpack_packer_init(&packer, &body, append_to_body);
    wire_message(&(Wire){.packer = &packer}, *message);
    to.is_routine = message->kind == MESSAGE_PULSE;
    link->send(link, to, &body);
}

void message_send_json(Link *link, Address to, Message message, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT);
    REQUIRE(text);
    message.payload = (Bytes){text, strlen(text)};
    message_send(link, to, &message);
    free(text);
}

json_t *message_json(const Message *message) {
    return json_loadb(message->payload.data, message->payload.size, JSON_ALLOW_NUL, NULL);
}

bool message_receive(Link *link, double deadline, Message *message) {
    Letter letter;
    if (!link->receive(link, deadline, &letter))
        return false;
    Wire wire = {.body = &letter.body};
    msgpack_unpacked_init(&wire.value);
    *message = wire_message(&wire, (Message){.from = letter.from, .body = letter.body});
    msgpack_unpacked_destroy(&wire.value);
    return true;
}

void message_await(Link *link, Message *message) {
    const double hour = 3600;
    while (!message_receive(link, link->now(link) + hour, message))
        continue;
}

void message_free(Message *message) {
    episodes_free(message->episodes, message->count);
    buffer_free(&message->body);
}
