#include "tests/simulator/environments.h"

#include "envs/pool/call_batch.h"
#include "tests/simulator/fleet.h"

// Rewards are 0 or 1, so that some groups have equal ones.
static void add_reply(Buffer *answer, const CallRequest *call, const Message *batch) {
    uint64_t bits = random_at((uint64_t)batch->tag, (uint64_t)batch->item);
    json_t *values = json_pack("[f]", (double)(bits % 2));
    Fields fields = {0};
    fields_text(&fields, "type", "result");
    if (call->route.kind == CALL_SCORE)
        fields_json(&fields, "values", values);
    else
        fields_text(&fields, "content", bits % 2 ? "2" : "0123012");
    Buffer reply = {0};
    fields_append_map(&reply, &fields);
    call_batch_add_reply(answer, call->route.target, &reply);
    buffer_free(&reply);
    fields_free(&fields);
    json_decref(values);
}

static void run_batch(SimRank *rank, const Message *batch) {
    Buffer calls = {0}, answer = {0};
    buffer_append(&calls, batch->payload.data, batch->payload.size);
    call_batch_begin_answer(&answer, (PoolReport){.workers = 1});
    CallRequest call;
    for (size_t offset = 0; call_batch_next(&calls, &offset, &call);)
        add_reply(&answer, &call, batch);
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

void environments_hear(void *rank) {
    for (Message message; network_take(((SimRank *)rank)->environments, &message); message_free(&message))
        if (message.kind == MESSAGE_CALLS)
            run_batch(rank, &message);
}
