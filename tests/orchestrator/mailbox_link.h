// A Link whose letters all come from rank 0's worker and go to the controller, which reads them from it too.
#pragma once

#include "comm/mailbox.h"

typedef struct {
    Link link;
    Mailbox mailbox;
    double skipped_seconds; // by which its clock is ahead
} MailboxLink;

// What is sent to anyone else is dropped.
void mailbox_link_open(MailboxLink *link);
void mailbox_link_close(MailboxLink *link);
