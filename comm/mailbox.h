// The letters that wait for one party. Any thread may put or take.
#pragma once

#include "comm/link.h"

#include <pthread.h>

typedef struct Envelope Envelope;
struct Envelope {
    Envelope *next;
    Address to;
    Letter letter;
};

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    Envelope *first, *last;
} Mailbox;

void mailbox_init(Mailbox *mailbox);
// Drops unread letters.
void mailbox_free(Mailbox *mailbox);

// Takes over the envelope.
void mailbox_put(Mailbox *mailbox, Envelope *envelope);
// The oldest envelope, or NULL at the deadline, which may be past or infinite.
Envelope *mailbox_take(Mailbox *mailbox, double deadline);

void envelope_free(Envelope *envelope);
