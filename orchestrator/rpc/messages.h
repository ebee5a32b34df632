// What the controller and the ranks say to each other. A new message is a kind, and a type in Message's
// union. All ranks run one build, so those types travel as their bytes.
#pragma once

#include "comm/counted.h"
#include "comm/link.h"
#include "kernels/gpu_gauge.h"
#include "model/files/export.h"
#include "orchestrator/spec/roles.h"
#include "rollout/parking.h"
#include "trainer/trainer.h"

#include <jansson.h>

// Beside each is what it carries. A request gets one MESSAGE_DONE, with what stands after the arrow, unless
// another reply is named there.
typedef enum {
    // To a worker, which takes its requests in order. One that is sampling takes only the first three.
    MESSAGE_SAMPLE,  // sample, episodes -> a MESSAGE_SAMPLED for each, from shard 0
    MESSAGE_RECALL,  // ends sampling: unfinished episodes come back as they are, before the reply
    MESSAGE_PARK,    // park -> no reply
    MESSAGE_FORWARD, // episodes -> payload (scorer_score's floats), from shard 0
    MESSAGE_TRAIN,   // train, episodes, payload (ranges) -> trained; only more of its role follow until
                     // MESSAGE_UPDATE
    MESSAGE_UPDATE,  // update, payload (ranges) -> updated, and payload (levels) from member 0
    MESSAGE_SYNC,    // -> synced
    MESSAGE_SAVE,    // save -> a reply once the snapshot is taken, and later a MESSAGE_SAVED
    MESSAGE_EXPORT,  // export
    MESSAGE_RESCALE, // to spares too: rescale, payload (a packed Placement) -> rescaled
    // To a writer that has asked for it.
    MESSAGE_ASSEMBLE, // assemble -> a MESSAGE_SAVED with no records
    // To environments.
    MESSAGE_CALLS,  // payload (envs/pool/call_batch.h) -> a MESSAGE_RESULT, unless it only closes them
    MESSAGE_SCORE,  // score, episodes, payload (worker/reward_request.h) -> a MESSAGE_RESULT
    MESSAGE_RESIZE, // resize -> no reply
    // To anyone.
    MESSAGE_QUIT, // quit -> no reply
    // To the controller.
    MESSAGE_DONE,
    MESSAGE_SAMPLED,       // sampled, one episode
    MESSAGE_RESULT,        // payload (the answer to a batch of calls)
    MESSAGE_TOOL_PROGRESS, // before that, any number of times: tool_progress
    MESSAGE_SAVED,         // saved, payload (the parts' records as JSON)
    MESSAGE_HEARTBEAT,     // heartbeat -> an empty one
    MESSAGE_COMMAND,       // from the operator: payload -> payload, both JSON; see controller/commands.h
} MessageKind;

typedef struct {
    int32_t version; // of the weights
    bool is_evaluation;
} SampleRequest;

// Both count from the report before.
typedef struct {
    int64_t preemptions;
    ParkingCounts resumed;
} SampleReport;

typedef struct {
    int32_t waves; // see Deal
} ForwardRequest;

typedef struct {
    int32_t version;
    int32_t waves; // see Deal
    bool is_last;  // see gradient_add_block
} TrainRequest;

typedef struct {
    double learning_rate;
    UpdateAttempt attempt;
} UpdateRequest;

typedef struct {
    uint64_t weights_hash;
    int64_t sent_bytes, least_bytes;
    int64_t comm_bytes[PURPOSE_COUNT]; // that this rank has sent since the last sync
} SyncReply;

typedef struct {
    int32_t step;
} SaveRequest;

typedef struct {
    int32_t step;
    bool will_assemble; // it waits for a MESSAGE_ASSEMBLE
} SaveReport;

typedef struct {
    bool is_cancelled;
} AssembleRequest;

typedef struct {
    ExportStage stage;
    bool sampler_rounded;
} ExportRequest;

typedef struct {
    bool is_dry_run;
} RescaleRequest;

typedef struct {
    int64_t sent_bytes;
} RescaleReply;

typedef struct {
    bool is_group; // it is for the rewards that take groups, and not for the others
    int32_t step;  // as in a ScoreRequest
    double epoch;
} RewardRequest;

typedef struct {
    int32_t workers; // on that rank
} ResizeRequest;

typedef struct {
    int exit_status;
} QuitRequest;

typedef struct {
    double seconds_left;
} ToolProgress;

enum { HEARTBEAT_SECONDS = 1 };

typedef struct {
    int64_t progress; // a counter, since a rank that is stuck in a collective still has a heartbeat
    char phase[PHASE_BYTES];
    GpuReading gpu;
} Heartbeat;

typedef struct {
    const void *data;
    size_t size;
} Bytes;

typedef struct {
    MessageKind kind;
    int64_t tag;  // the asker's mark on a request, which its reply repeats,
    int32_t item; // as it does this
    Role role;    // that is to sample, run forward, train or update
    bool failed;  // see message_fail
    union {
        SampleRequest sample;
        SampleReport sampled;
        ParkingNote park;
        ForwardRequest forward;
        TrainRequest train;
        LossTotals trained;
        UpdateRequest update;
        GradientReport updated;
        SyncReply synced;
        SaveRequest save;
        SaveReport saved;
        AssembleRequest assemble;
        ExportRequest export;
        RescaleRequest rescale;
        RescaleReply rescaled;
        RewardRequest score;
        ResizeRequest resize;
        QuitRequest quit;
        ToolProgress tool_progress;
        Heartbeat heartbeat;
    };
    Episode *episodes;
    int32_t count;
    Bytes payload;

    // Set by message_receive.
    Address from;
    Buffer body; // which the payload points into
} Message;

void message_send(Link *link, Address to, const Message *message);
// False at the deadline. Otherwise the caller must free the message.
bool message_receive(Link *link, double deadline, Message *message);
// Sleeps for as long as it takes: for parties that the controller watches over.
void message_await(Link *link, Message *message);
void message_free(Message *message);

// Makes a reply say that its request has failed. The error must last until it is sent.
void message_fail(Message *reply, const Error *error);

static inline const char *message_error(const Message *failed) {
    return failed->payload.data;
}

// Sends the message with `value` as its payload.
void message_send_json(Link *link, Address to, Message message, const json_t *value);
// A payload that is JSON, for the caller to release. NULL if it is not.
json_t *message_json(const Message *message);

static const Address controller_address = {PARTY_CONTROLLER, 0}, operator_address = {PARTY_OPERATOR, 0};
