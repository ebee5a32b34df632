#include "envs/pool/pool.h"

#include "base/clock.h"
#include "base/integers.h"
#include "base/log.h"
#include "envs/pool/growth.h"
#include "envs/pool/routing.h"

#include <math.h>
#include <poll.h>
#include <sys/resource.h>

enum { MAX_FAILED_STARTS = 3, LONGEST_POLL_SECONDS = 3600 };

struct EnvPool {
    EnvSpec spec;
    ServicePlans plans;
    Spawner *spawner;
    EnvService *services; // [plans.count]
    json_t **offers;      // [plans.count]
    Router router;
    int32_t cores;
    VECTOR(struct pollfd) watched;
};

// Each worker takes a descriptor, and the usual soft limit is 1024.
static void allow_more_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = LARGER(limit.rlim_cur, SMALLER(limit.rlim_max, 1 << 16));
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

EnvPool *env_pool_create(const EnvSpec *spec) {
    EnvPool *pool = NEW(EnvPool, 1);
    pool->spec = *spec;
    pool->plans = plans_make(&pool->spec);
    pool->spawner = spawner_start();
    pool->services = NEW(EnvService, pool->plans.count);
    pool->offers = NEW(json_t *, pool->plans.count);
    pool->router = (Router){&pool->spec,
                            {&pool->plans, pool->offers},
                            pool->services,
                            .news = {.progress = router_pass_progress, .context = &pool->router}};
    for (size_t i = 0; i < pool->plans.count; i++)
        pool->services[i] = (EnvService){&pool->plans.items[i], pool->spawner, &pool->router.news};
    allow_more_files();
    return pool;
}

void env_pool_free(EnvPool *pool) {
    for (size_t i = 0; i < pool->plans.count; i++)
        service_dismiss(&pool->services[i], clock_now());
    for (size_t i = 0; i < pool->plans.count; i++) {
        service_free(&pool->services[i]);
        json_decref(pool->offers[i]);
    }
    spawner_stop(pool->spawner);
    router_drop_batches(&pool->router);
    plans_free(&pool->plans);
    free(pool->watched.items);
    free(pool->services);
    free(pool->offers);
    free(pool);
}

// Lists every worker's socket, from the last worker of each service to the first, and then `wake`.
static void watch(EnvPool *pool, int wake) {
    pool->watched.count = 0;
    for (size_t service = 0; service < pool->plans.count; service++) {
        for (size_t i = pool->services[service].workers.count; i-- > 0;) {
            const Wire *wire = &pool->services[service].workers.items[i]->wire;
            PUSH(&pool->watched,
                 (struct pollfd){wire->socket, POLLIN | (wire_is_flushed(wire) ? 0 : POLLOUT)});
        }
    }
    PUSH(&pool->watched, (struct pollfd){wake, POLLIN});
}

// A lost worker's place goes to the last one, which in this order has had its turn.
static void hear_workers(EnvPool *pool) {
    const struct pollfd *watched = pool->watched.items;
    for (EnvService *service = pool->services; service < pool->services + pool->plans.count; service++)
        for (size_t i = service->workers.count; i-- > 0; watched++)
            if (watched->revents & ~POLLOUT)
                service_hear(service, service->workers.items[i]);
}

static void await_workers(EnvPool *pool, int wake, double deadline) {
    for (size_t i = 0; i < pool->plans.count; i++)
        deadline = fmin(deadline, service_deadline(&pool->services[i]));
    watch(pool, wake);
    // Only what was overdue before the sockets were read is late: the rank itself may have been paused.
    double now = clock_now();
    int milliseconds = (int)ceil(1000 * fmin(fmax(deadline - now, 0), LONGEST_POLL_SECONDS));
    if (poll(pool->watched.items, pool->watched.count, milliseconds) > 0)
        hear_workers(pool);
    for (size_t i = 0; i < pool->plans.count; i++)
        service_expire(&pool->services[i], now);
}

static bool await_start(EnvPool *pool, Error *error) {
    for (bool is_ready = false; !is_ready;) {
        is_ready = true;
        for (EnvService *service = pool->services; service < pool->services + pool->plans.count; service++) {
            if (service->failed_starts == 0)
                service_advance(service, clock_now());
            if (service->failed_starts > 0) {
                *error = service->start_error;
                return false;
            }
            is_ready &= service_count_ready(service) == service->size;
        }
        if (!is_ready)
            await_workers(pool, -1, INFINITY);
    }
    return true;
}

static void set_size(EnvPool *pool, int32_t workers, int32_t most) {
    for (size_t i = 0; i < pool->plans.count; i++) {
        pool->services[i].size = workers;
        // More requests at once would only make a busy server later.
        pool->services[i].most = pool->plans.items[i].kind == SERVICE_HTTP ? workers : most;
    }
}

// One worker of each kind goes first: it finds a fault sooner, and fills caches that the others would race
// for.
bool env_pool_start(EnvPool *pool, PoolSize size, PoolListener listener, Catalog *catalog, Error *error) {
    *catalog = (Catalog){0};
    pool->router.listener = listener;
    pool->cores = size.cores;
    set_size(pool, 1, 1);
    if (!await_start(pool, error))
        return false;
    for (size_t i = 0; i < pool->plans.count; i++)
        pool->offers[i] = json_incref(pool->services[i].workers.items[0]->offer);
    if (!directory_make_catalog(&pool->router.directory, &pool->spec, catalog, error))
        return false;
    set_size(pool, size.workers, size.most);
    return await_start(pool, error);
}

void env_pool_resize(EnvPool *pool, int32_t workers) {
    set_size(pool, workers, workers);
}

static void check_starts(EnvService *service) {
    if (service->failed_starts < MAX_FAILED_STARTS)
        return;
    int32_t ready = service_count_ready(service);
    if (ready == 0)
        fatal("cannot start an environment worker again: %s", service->start_error.message);
    if (ready < service->size)
        log_warning("going on with %d environment workers here, since more do not start: %s", ready,
                    service->start_error.message);
    service->size = service->most = SMALLER(ready, service->size);
    service->failed_starts = 0;
}

// Returns when it next has something to do, if no worker speaks.
static double advance(EnvPool *pool) {
    double now = clock_now(), next = INFINITY;
    for (EnvService *service = pool->services; service < pool->services + pool->plans.count; service++) {
        check_starts(service);
        if (service->size == 0 &&
            service->waiting[LANE_SERIAL].count + service->waiting[LANE_CONCURRENT].count > 0)
            service->size = 1; // for calls that were on their way when the pool was emptied
        growth_consider(service, pool->cores, now);
        service_advance(service, now);
        bool lacks_workers = service->workers.count < (size_t)service->size;
        next = fmin(next, lacks_workers ? now + 1 : growth_deadline(service));
    }
    return next;
}

void env_pool_work(EnvPool *pool, int wake, double deadline) {
    bool has_news = router_deliver(&pool->router);
    double next = advance(pool);
    await_workers(pool, wake, has_news ? 0 : fmin(deadline, next));
    router_deliver(&pool->router);
}

void env_pool_submit(EnvPool *pool, Ticket ticket, Buffer *bytes) {
    router_submit(&pool->router, ticket, bytes);
    buffer_free(bytes);
}

int32_t env_pool_owed(const EnvPool *pool) {
    return pool->router.owed;
}
