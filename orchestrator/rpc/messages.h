// What the controller and the ranks say to each other. A request gets one MESSAGE_DONE unless its
// row names another answer, and a worker takes its requests in order.
#pragma once

#include "comm/link.h"
#include "orchestrator/spec/roles.h"
#include "trainer/trainer.h"

#include <jansson.h>

typedef enum {
    // Requests to a worker, with the fields that they use, and those of the answer. One that is
    // sampling takes only the first four.
    MESSAGE_SAMPLE,   // episodes, step (the weights' version) -> a MESSAGE_SAMPLED for each, from shard 0
    MESSAGE_EVALUATE, // the same, with the settings for evaluation
    MESSAGE_RECALL,   // ends sampling: unfinished episodes come back as they are, before the answer
    MESSAGE_PARK,     // payload (a ParkingNote). It has no answer.
    MESSAGE_SCORE,    // role, episodes -> payload (scorer_score's floats), from shard 0
    MESSAGE_TRAIN,    // role, episodes, active, step (the weights' version) -> totals
    MESSAGE_UPDATE,   // role, learning_rate -> gradient_norm
    MESSAGE_PUBLISH,  // -> weights_hash, sent_bytes, least_bytes
    MESSAGE_SAVE,     // step; answered once the snapshot is taken, and by a MESSAGE_SAVED
    MESSAGE_EXPORT,   // step (an ExportStage), active (1 if the sampler rounded) -> outcome, payload (the
                      // error)
    // To every rank, spares too: payload (a packed Placement), outcome (1 only tries it) -> sent_bytes, and
    // outcome (1 if it was refused) with payload (why).
    MESSAGE_MOVE,
    // To a writer that has asked for it.
    MESSAGE_ASSEMBLE, // outcome (EXIT_FAILED calls it off) -> a MESSAGE_SAVED with no records
    // To environments.
    MESSAGE_CALLS,  // payload (envs/pool/call_batch.h) -> MESSAGE_RESULT, unless it only closes environments
    MESSAGE_RESIZE, // active (the rank's workers). It has no answer.
    // To anyone. It has no answer.
    MESSAGE_QUIT, // outcome (the exit status)
    // To the controller.
    MESSAGE_DONE,
    MESSAGE_SAMPLED, // one episode, as soon as it ends; preemptions and payload (ParkingCounts) since the
                     // last
    MESSAGE_RESULT,  // payload (a batch of calls's answer)
    MESSAGE_TOOL_PROGRESS, // before that, any number of times: payload (a double, the seconds left)
    MESSAGE_SAVED,   // step, outcome (an exit status), payload (the parts' records as JSON, or the error),
                     // active (1 asks for a MESSAGE_ASSEMBLE)
    MESSAGE_PULSE,   // progress, phase, payload (a GpuReading); an empty one returns, as a sign of life
    MESSAGE_COMMAND, // from the operator: payload -> payload, both JSON; see controller/orders.h
} MessageKind;

enum { PULSE_SECONDS = 1 };

// Bytes that a message points at.
typedef struct {
    const void *data;
    size_t size;
} Bytes;

typedef struct {
    MessageKind kind;
    int64_t tag;  // the asker's mark on a request, which its answer repeats,
    int32_t item; // as it does this
    Role role;
    int32_t step, active, outcome;
    int64_t preemptions, progress, sent_bytes, least_bytes;
    uint64_t weights_hash;
    double learning_rate, gradient_norm;
    LossTotals totals;
    Bytes phase;
    Bytes payload; // in a form that the kind of message decides
    Episode *episodes;
    int32_t count;

    // Set by message_receive.
    Address from;
    Buffer body; // which the Bytes point into
} Message;

void message_send(Link *link, Address to, const Message *message);
// False at the deadline. Otherwise the caller must free the message.
bool message_receive(Link *link, double deadline, Message *message);
// Sleeps for as long as it takes: for parties that the controller watches over.
void message_await(Link *link, Message *message);
void message_free(Message *message);

// Sends the message with `value` as its payload.
void message_send_json(Link *link, Address to, Message message, const json_t *value);
// A payload that is JSON, for the caller to release. NULL if it is not.
json_t *message_json(const Message *message);

static const Address controller_address = {PARTY_CONTROLLER, 0}, operator_address = {PARTY_OPERATOR, 0};
