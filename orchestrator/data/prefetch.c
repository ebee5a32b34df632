#include "orchestrator/data/prefetch.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct Prefetch {
    const Prompts *prompts;
    int64_t next_made, next_taken; // positions; each is one thread's own
    int32_t depth;
    Prompt *ring; // [depth] by position; empty where it could not be made
    sem_t made, room;
    atomic_bool is_stopping;
    pthread_t thread;
};

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) // a signal has come
        continue;
}

// A failure is left for prefetch_next to meet again, since the job may never need that prompt.
static void *make_prompts(void *context) {
    Prefetch *self = context;
    for (await(&self->room); !self->is_stopping; await(&self->room)) {
        int64_t position = self->next_made++;
        prompts_read(self->prompts, position, &self->ring[position % self->depth], &(Error){0});
        sem_post(&self->made);
    }
    return NULL;
}

Prefetch *prefetch_start(const Prompts *prompts, int64_t position, int32_t depth) {
    Prefetch *self = NEW(Prefetch, 1);
    *self = (Prefetch){prompts, position, position, depth, NEW(Prompt, depth)};
    REQUIRE(sem_init(&self->made, 0, 0) == 0 && sem_init(&self->room, 0, (unsigned)depth) == 0);
    if (pthread_create(&self->thread, NULL, make_prompts, self) != 0)
        fatal("cannot start the thread that makes prompts");
    return self;
}

Prompt prefetch_next(Prefetch *prefetch) {
    await(&prefetch->made);
    int64_t position = prefetch->next_taken++;
    Prompt *slot = &prefetch->ring[position % prefetch->depth], prompt = *slot;
    *slot = (Prompt){0};
    sem_post(&prefetch->room);
    return prompt.text ? prompt : prompts_at(prefetch->prompts, position);
}

void prefetch_stop(Prefetch *prefetch) {
    if (!prefetch)
        return;
    prefetch->is_stopping = true;
    sem_post(&prefetch->room);
    pthread_join(prefetch->thread, NULL);
    for (int32_t i = 0; i < prefetch->depth; i++)
        prompt_free(&prefetch->ring[i]);
    sem_destroy(&prefetch->made);
    sem_destroy(&prefetch->room);
    free(prefetch->ring);
    free(prefetch);
}
