#include "tests/orchestrator/mailbox_link.h"

#include "base/clock.h"
#include "base/memory.h"

static void send_letter(Link *link, Address to, Buffer *body) {
    Envelope *envelope = NEW(Envelope, 1);
    *envelope = (Envelope){.to = to, .letter = {{PARTY_WORKER, 0}, *body}};
    *body = (Buffer){0};
    if (to.kind == PARTY_CONTROLLER)
        mailbox_put(&((MailboxLink *)link)->mailbox, envelope);
    else
        envelope_free(envelope);
}

static bool receive_letter(Link *link, double deadline, Letter *letter) {
    MailboxLink *own = (MailboxLink *)link;
    Envelope *envelope = mailbox_take(&own->mailbox, deadline - own->skipped_seconds);
    if (!envelope)
        return false;
    *letter = envelope->letter;
    free(envelope);
    return true;
}

static double now(Link *link) {
    return clock_now() + ((MailboxLink *)link)->skipped_seconds;
}

void mailbox_link_open(MailboxLink *link) {
    *link = (MailboxLink){{send_letter, receive_letter, now}};
    mailbox_init(&link->mailbox);
}

void mailbox_link_close(MailboxLink *link) {
    mailbox_free(&link->mailbox);
}
