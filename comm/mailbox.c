#include "comm/mailbox.h"

#include "base/clock.h"
#include "base/integers.h"

#include <stdlib.h>
#include <time.h>

void mailbox_init(Mailbox *mailbox) {
    *mailbox = (Mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&mailbox->filled, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void mailbox_free(Mailbox *mailbox) {
    for (Envelope *unread; (unread = mailbox_take(mailbox, 0));)
        envelope_free(unread);
    pthread_cond_destroy(&mailbox->filled);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_put(Mailbox *mailbox, Envelope *envelope) {
    envelope->next = NULL;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->first)
        mailbox->last->next = envelope;
    else
        mailbox->first = envelope;
    mailbox->last = envelope;
    pthread_cond_signal(&mailbox->filled);
    pthread_mutex_unlock(&mailbox->lock);
}

static void sleep_until(Mailbox *mailbox, double deadline) {
    double time = SMALLER(deadline, clock_now() + 3600); // infinity has no timespec
    struct timespec until = {.tv_sec = (time_t)time};
    until.tv_nsec = (long)((time - (double)until.tv_sec) * 1e9);
    pthread_cond_timedwait(&mailbox->filled, &mailbox->lock, &until);
}

Envelope *mailbox_take(Mailbox *mailbox, double deadline) {
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->first && clock_now() < deadline)
        sleep_until(mailbox, deadline);
    Envelope *envelope = mailbox->first;
    if (envelope)
        mailbox->first = envelope->next;
    pthread_mutex_unlock(&mailbox->lock);
    return envelope;
}

void envelope_free(Envelope *envelope) {
    buffer_free(&envelope->letter.body);
    free(envelope);
}
