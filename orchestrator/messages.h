// What the controller and the ranks say to each other. Each request gets exactly one MESSAGE_DONE,
// and a worker takes its requests in order.
#pragma once

#include "comm/link.h"
#include "trainer/trainer.h"

typedef enum {
    // Requests to a worker, with the fields that they use, and those of the answer.
    MESSAGE_SAMPLE,   // episodes -> preemptions
    MESSAGE_EVALUATE, // the same, with the settings for evaluation
    MESSAGE_SCORE,    // episodes -> episodes
    MESSAGE_TRAIN,    // episodes, active -> totals
    MESSAGE_UPDATE,   // learning_rate -> gradient_norm
    MESSAGE_PUBLISH,  // -> weights_hash, sent_bytes, least_bytes
    MESSAGE_SAVE,     // step
    MESSAGE_EXPORT,
    // To environments.
    MESSAGE_REWARD, // one episode, prompt, completion, answer -> outcome, rewards
    // To either. It has no answer.
    MESSAGE_QUIT,
    // To the controller.
    MESSAGE_DONE,
    MESSAGE_SAMPLED, // one episode, as soon as it ends
    MESSAGE_PULSE,   // progress, phase; the controller returns an empty one, as its own sign of life
} MessageKind;

enum { PULSE_SECONDS = 1 };

// Bytes that a message points at.
typedef struct {
    const void *data;
    size_t size;
} Bytes;

typedef struct {
    MessageKind kind;
    int32_t tag; // the controller's mark on a request, which its answer repeats
    int32_t step, active, outcome;
    int64_t preemptions, progress, sent_bytes, least_bytes;
    uint64_t weights_hash;
    double learning_rate, gradient_norm;
    LossTotals totals;
    Bytes prompt, completion, answer, phase;
    Bytes rewards; // doubles, not aligned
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

static const Address controller_address = {PARTY_CONTROLLER, 0};
