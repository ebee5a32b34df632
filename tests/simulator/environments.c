#include "tests/simulator/environments.h"

#include "envs/pool/call_batch.h"
#include "orchestrator/worker/reward_request.h"
#include "tests/simulator/fleet.h"

// Rewards are 0 or 1, so that some groups have equal ones.
static json_t *reply_to(CallRoute route, const Message *batch) {
    uint64_t bits = random_at((uint64_t)batch->tag, (uint64_t)batch->item);
    json_t *reply = json_pack("{s:s, s:i}", "type", "result", "target", route.target);
    if (route.kind == CALL_SCORE)
        json_object_set_new(reply, "values", json_pack("[f]", (double)(bits % 2)));
    else
        json_object_set_new(reply, "content", json_string(bits % 2 ? "2" : "0123012"));
    return reply;
}

static void run_batch(SimRank *rank, const Message *batch) {
    Buffer calls = {0}, answer = {0};
    buffer_append(&calls, batch->payload.data, batch->payload.size);
    json_t *replies = json_array();
    CallRequest call;
    for (size_t offset = 0; call_batch_next(&calls, &offset, &call); json_decref(call.message))
        json_array_append_new(replies, reply_to(call.route, batch));
    call_batch_write_answer(&answer, (PoolReport){.workers = 1}, replies);
    json_decref(replies);
    double seconds = dice_seconds(&rank->fleet->dice, call.route.kind == CALL_TOOL ? 0.05 : 0.01);
    if (call.route.kind == CALL_TOOL && dice_chance(&rank->fleet->dice, 0.5))
        message_send(rank->environments, controller_address,
                     &(Message){MESSAGE_TOOL_PROGRESS, batch->tag, batch->item, .tool_progress = {seconds}});
    network_send_after(
        rank->environments, seconds, controller_address,
        &(Message){MESSAGE_RESULT, batch->tag, batch->item, .payload = {answer.data, answer.size}});
    buffer_free(&calls);
    buffer_free(&answer);
}

void environments_hear(void *context) {
    SimRank *rank = context;
    for (Message message; network_take(rank->environments, &message); message_free(&message)) {
        if (message.kind == MESSAGE_SCORE)
            reward_request_expand(&message, rank->fleet->job, rank->fleet->tokenizer);
        if (message.kind == MESSAGE_CALLS)
            run_batch(rank, &message);
    }
}
