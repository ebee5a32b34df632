// Checks links and collectives. Usage: tool_world CASE [RANKS [ARGUMENT...]]
// With RANKS and outside mpirun it launches itself, as `baton run` does.
#include "base/clock.h"
#include "base/memory.h"
#include "comm/cores.h"
#include "comm/world.h"
#include "orchestrator/supervisor/launcher.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const Address CONTROLLER = {PARTY_CONTROLLER, 0};
static char **arguments; // those after RANKS

static void send_number(Link *link, Address to, int number, size_t padding) {
    Buffer body = {0};
    buffer_append(&body, &number, sizeof number);
    char *filler = memset(NEW(char, padding), number, padding);
    buffer_append(&body, filler, padding);
    free(filler);
    link->send(link, to, &body);
    REQUIRE(!body.data && body.size == 0);
}

static int receive_number(Link *link, Address *from, size_t *padding) {
    Letter letter;
    REQUIRE(link->receive(link, INFINITY, &letter));
    int number;
    memcpy(&number, letter.body.data, sizeof number);
    for (size_t i = sizeof number; i < letter.body.size; i++)
        REQUIRE(letter.body.data[i] == (char)number);
    REQUIRE(letter.body.data[letter.body.size] == '\0');
    *from = letter.from;
    *padding = letter.body.size - sizeof number;
    buffer_free(&letter.body);
    return number;
}

static size_t padding_of(int number) {
    return number == 3 ? 20 << 20 : number % 50 == 7 ? 100000 : (size_t)number % 5;
}

// Two parties of each rank write to the controller, with long letters among the short ones.
static void order(World *world) {
    enum { LETTERS = 300 };
    for (int number = 0; number < LETTERS; number++)
        for (PartyKind party = PARTY_WORKER; party <= PARTY_ENVIRONMENTS; party++)
            send_number(world_link(world, party), CONTROLLER, number, padding_of(number));
    int *next = NEW(int, (size_t)world->size *PARTY_KINDS);
    for (int i = 0; world->rank == 0 && i < 2 * LETTERS * world->size; i++) {
        Address from;
        size_t padding;
        int number = receive_number(world_link(world, PARTY_CONTROLLER), &from, &padding);
        int expected = next[from.rank * PARTY_KINDS + from.kind]++;
        REQUIRE(from.kind != PARTY_CONTROLLER && number == expected && padding == padding_of(number));
    }
    free(next);
}

static void deadline(World *world) {
    Link *worker = world_link(world, PARTY_WORKER), *other = world_link(world, PARTY_ENVIRONMENTS);
    worker->send(worker, (Address){PARTY_ENVIRONMENTS, (world->rank + 1) % world->size}, &(Buffer){0});
    Letter letter;
    double limit = worker->now(worker) + 0.1;
    REQUIRE(!worker->receive(worker, limit, &letter) && worker->now(worker) >= limit);
    REQUIRE(!worker->receive(worker, -INFINITY, &letter));
    REQUIRE(other->receive(other, INFINITY, &letter) && letter.body.size == 0);
    buffer_free(&letter.body);
    // A letter that is there is handed over even after the deadline.
    send_number(other, (Address){PARTY_WORKER, world->rank}, 1, 0);
    REQUIRE(worker->receive(worker, 0, &letter));
    buffer_free(&letter.body);
}

enum { JOBS = 1000, RECEIVERS = 4, NO_MORE_JOBS = -1 };
static atomic_int times_taken[JOBS];

static void *take_jobs(void *link) {
    Address from;
    size_t padding;
    for (int job; (job = receive_number(link, &from, &padding)) != NO_MORE_JOBS;)
        times_taken[job]++;
    return NULL;
}

static void receivers(World *world) {
    pthread_t threads[RECEIVERS];
    for (int i = 0; i < RECEIVERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, take_jobs, world_link(world, PARTY_ENVIRONMENTS)) == 0);
    Address next = {PARTY_ENVIRONMENTS, (world->rank + 1) % world->size};
    for (int job = 0; job < JOBS + RECEIVERS; job++)
        send_number(world_link(world, PARTY_WORKER), next, job < JOBS ? job : NO_MORE_JOBS, 0);
    for (int i = 0; i < RECEIVERS; i++)
        pthread_join(threads[i], NULL);
    for (int job = 0; job < JOBS; job++)
        REQUIRE(times_taken[job] == 1);
}

// The last rank closes right after sending: one letter is read late, and others never.
static void farewell(World *world) {
    Link *link = world_link(world, PARTY_WORKER);
    if (world->rank == world->size - 1)
        for (int32_t rank = 0; rank < 2 * world->size; rank++)
            send_number(link, (Address){PARTY_WORKER, rank % world->size}, 9, 1 << 20);
    if (world->rank == 0) {
        clock_sleep(0.1);
        Address from;
        size_t padding;
        REQUIRE(receive_number(link, &from, &padding) == 9);
    }
}

static void collectives(World *world) {
    Error error;
    REQUIRE(world_agree(world, true, &error));
    error_format(&error, "from rank %d", world->rank);
    REQUIRE(!world_agree(world, world->rank < world->size / 2, &error));
    char *expected = string_format("from rank %d", world->size / 2);
    REQUIRE(strcmp(error.message, expected) == 0);
    free(expected);
    World *all = NEW(World, world->size);
    world_share(world, all, world, sizeof *world);
    for (int32_t rank = 0; rank < world->size; rank++) {
        REQUIRE(all[rank].rank == rank && all[rank].local_rank == rank);
        REQUIRE(all[rank].local_size == world->size && world->host[0]);
        REQUIRE(strcmp(all[rank].host, world->host) == 0);
    }
    free(all);
}

static void describe(World *world) {
    cpu_set_t allowed = cores_allowed();
    printf("cores=%d share=%d terminal=%d stdin=%d", CPU_COUNT(&allowed),
           world_core_share(world, world->size), getenv("BATON_TERMINAL") != NULL, getchar() != EOF);
    for (char **argument = arguments; *argument; argument++)
        printf(" [%s]", *argument);
    printf("\n");
}

static void leave(World *world) {
    world_close(world);
    exit((int)strtol(arguments[0], NULL, 10));
}

// Each rank names itself and a child that ignores its fate, and waits to be ended.
static void linger(World *world) {
    (void)world;
    pid_t child = fork();
    if (child == 0) {
        setsid();
        for (int descriptor = 0; descriptor < 256; descriptor++)
            close(descriptor);
        sleep(60);
        _exit(EXIT_DONE);
    }
    printf("%d %d\n", (int)getpid(), (int)child);
    fflush(stdout);
    clock_sleep(60);
}

static void fail(World *world) {
    if (world->rank == world->size - 1)
        fatal("out of luck");
}

static const struct {
    const char *name;
    void (*run)(World *world);
} cases[] = {{"order", order},       {"deadline", deadline},       {"receivers", receivers},
             {"farewell", farewell}, {"collectives", collectives}, {"describe", describe},
             {"leave", leave},       {"linger", linger},           {"fail", fail}};

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    if (argc > 2 && !world_is_launched())
        return launcher_run(&(Launch){(int32_t)strtol(argv[2], NULL, 10), .arguments = argv + 1});
    arguments = argv + (argc > 2 ? 3 : 2);
    world_unbind();
    size_t chosen = 0;
    while (chosen < LENGTH(cases) && strcmp(cases[chosen].name, argv[1]) != 0)
        chosen++;
    REQUIRE(chosen < LENGTH(cases));
    World *world = world_open();
    cases[chosen].run(world);
    int32_t rank = world->rank;
    world_close(world);
    printf("rank %d passed\n", rank);
    return EXIT_DONE;
}
