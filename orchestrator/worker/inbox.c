#include "orchestrator/worker/inbox.h"

void inbox_open(Inbox *inbox, Link *link, double time_limit) {
    *inbox = (Inbox){link, time_limit};
    heartbeat_start(&inbox->heartbeat, link);
}

void inbox_close(Inbox *inbox) {
    heartbeat_stop(&inbox->heartbeat);
}

// Each of the controller's heartbeats renews the patience.
static bool receive_request(Link *link, double patience, Message *request) {
    while (message_receive(link, link->now(link) + patience, request)) {
        if (request->kind != MESSAGE_HEARTBEAT)
            return true;
        message_free(request);
    }
    return false;
}

void inbox_await(Inbox *inbox, Message *request) {
    if (!receive_request(inbox->link, inbox->time_limit + HEARTBEAT_SECONDS, request))
        fatal_transient("no word for %g s (see the setting `timeout`) from rank 0, which runs the controller",
                        inbox->time_limit);
}

bool inbox_poll(Inbox *inbox, Message *request) {
    return receive_request(inbox->link, 0, request);
}
