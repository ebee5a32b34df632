#include "orchestrator/worker/environments.h"

#include "base/clock.h"
#include "base/integers.h"
#include "orchestrator/data/job_sizes.h"
#include "orchestrator/rpc/messages.h"
#include "orchestrator/worker/reward_request.h"

#include <math.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MOST_WORKERS_A_HOST = 256 };

typedef VECTOR(Message) MessageList;

// A link has no descriptor to poll beside the workers' sockets, so one thread waits on it and wakes the
// other.
struct Environments {
    const Job *job;
    EnvPool *pool;
    const Tokenizer *tokenizer;
    Link *link;
    pthread_t receiver, driver;
    int wake;
    pthread_mutex_t lock;
    MessageList arrived; // under the lock
    double spoke_at;
    int64_t heartbeats;
};

EnvSpec environments_spec(const Job *job) {
    const JobEnv *env = &job->env;
    return (EnvSpec){env->rewards.items, env->rewards.count, env->tools.items,
                     env->tools.count,   job->task,          job->python,
                     env->timeout,       env->start_timeout, job_needs_env_rewards(job)};
}

Environments *environments_create(const Job *job) {
    EnvSpec spec = environments_spec(job);
    EnvPool *pool = env_pool_create(&spec);
    Environments *environments = NEW(Environments, 1);
    *environments = (Environments){job, pool, .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                   .lock = PTHREAD_MUTEX_INITIALIZER};
    if (environments->wake < 0)
        fatal("cannot make a descriptor for the environments");
    return environments;
}

static void tell_controller(Environments *environments, const Message *message) {
    environments->spoke_at = clock_now();
    message_send(environments->link, controller_address, message);
}

static void send_answer(void *context, Ticket ticket, const Buffer *answer) {
    tell_controller(context, &(Message){MESSAGE_RESULT, ticket.tag, ticket.item,
                                        .payload = {answer->data, answer->size}});
}

static void send_progress(void *context, Ticket ticket, double seconds_left) {
    tell_controller(
        context, &(Message){MESSAGE_TOOL_PROGRESS, ticket.tag, ticket.item, .tool_progress = {seconds_left}});
}

PoolSize environments_size(const JobEnv *env, const World *world, int32_t cores) {
    bool is_auto = env->workers == JOB_AUTO;
    int32_t workers = is_auto ? 1 : job_sizes_env_workers_on(env->workers, world->rank, world->size);
    int32_t most = is_auto ? MOST_WORKERS_A_HOST / world->local_size : workers;
    if (env->max_workers != JOB_AUTO)
        most = job_sizes_env_workers_on(env->max_workers, world->rank, world->size);
    return (PoolSize){workers, LARGER(workers, most), cores};
}

bool environments_load(Environments *environments, const World *world, Catalog *catalog, Error *error) {
    PoolSize size = environments_size(&environments->job->env, world, world_core_share(world, world->size));
    return env_pool_start(environments->pool, size, (PoolListener){send_answer, send_progress, environments},
                          catalog, error);
}

static void *receive(void *context) {
    Environments *environments = context;
    for (bool goes_on = true; goes_on;) {
        Message message;
        message_await(environments->link, &message);
        goes_on = message.kind != MESSAGE_QUIT;
        if (message.kind == MESSAGE_SCORE)
            reward_request_expand(&message, environments->job, environments->tokenizer);
        pthread_mutex_lock(&environments->lock);
        PUSH(&environments->arrived, message);
        pthread_mutex_unlock(&environments->lock);
        eventfd_write(environments->wake, 1);
    }
    return NULL;
}

static void obey(Environments *environments, const Message *message) {
    if (message->kind == MESSAGE_RESIZE) {
        env_pool_resize(environments->pool, message->resize.workers);
    } else if (message->kind == MESSAGE_CALLS) {
        if (env_pool_owed(environments->pool) == 0)
            environments->spoke_at = clock_now();
        Buffer batch = {0};
        buffer_append(&batch, message->payload.data, message->payload.size);
        env_pool_submit(environments->pool, (Ticket){message->tag, message->item}, &batch);
    }
}

// False after MESSAGE_QUIT.
static bool obey_arrived(Environments *environments) {
    eventfd_read(environments->wake, &(eventfd_t){0});
    pthread_mutex_lock(&environments->lock);
    MessageList arrived = environments->arrived;
    environments->arrived = (MessageList){0};
    pthread_mutex_unlock(&environments->lock);
    bool goes_on = true;
    for (size_t i = 0; i < arrived.count; i++) {
        goes_on &= arrived.items[i].kind != MESSAGE_QUIT;
        obey(environments, &arrived.items[i]);
        message_free(&arrived.items[i]);
    }
    free(arrived.items);
    return goes_on;
}

// The pool keeps every call's deadline itself, so while it runs it is getting somewhere, however long its
// queues are. Returns when the next heartbeat is due.
static double keep_heartbeat(Environments *environments) {
    if (env_pool_owed(environments->pool) == 0)
        return INFINITY;
    if (clock_now() >= environments->spoke_at + HEARTBEAT_SECONDS)
        tell_controller(environments,
                        &(Message){MESSAGE_HEARTBEAT, .heartbeat = {++environments->heartbeats}});
    return environments->spoke_at + HEARTBEAT_SECONDS;
}

static void *drive(void *context) {
    Environments *environments = context;
    while (obey_arrived(environments))
        env_pool_work(environments->pool, environments->wake, keep_heartbeat(environments));
    return NULL;
}

void environments_serve(Environments *environments, const Tokenizer *tokenizer, Link *link) {
    environments->tokenizer = tokenizer;
    environments->link = link;
    if (pthread_create(&environments->receiver, NULL, receive, environments) != 0 ||
        pthread_create(&environments->driver, NULL, drive, environments) != 0)
        fatal("cannot start the environments' threads");
}

void environments_join(Environments *environments) {
    pthread_join(environments->receiver, NULL);
    pthread_join(environments->driver, NULL);
}

void environments_free(Environments *environments) {
    if (!environments)
        return;
    env_pool_free(environments->pool);
    close(environments->wake);
    pthread_mutex_destroy(&environments->lock);
    free(environments);
}
