// Runs the real controller over stand-in ranks, and prints what each phase of each step but the last costs
// rank 0, as JSON. bench/controller.py explains the figures.
//
//     bench_controller RANKS MEAN_TOKENS ROLLOUT REFERENCE TRAIN JOB.yaml [key=value ...]
#include "bench/controller/cpu_time.h"
#include "bench/controller/stand_ins.h"
#include "comm/mailbox.h"
#include "comm/post.h"
#include "orchestrator/controller/controller.h"
#include "orchestrator/planner/catalogue.h"
#include "orchestrator/spec/job_file.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    double seconds; // of the controller's thread
    int64_t letters, bytes;
} Cost;

typedef VECTOR(Envelope) EnvelopeList;

// The stand-ins run on the main thread, and only while the controller waits, so it has a clock and a heap of
// its own. As over MPI, it sleeps until the post's next round brings it letters.
static struct {
    Network *network;
    Link *simulated;
    sem_t asked, answered;
    double deadline;
    bool has_ended;
    EnvelopeList sent, arrived;
    size_t taken;
    RunPhase phase;
    double phase_began;
    Cost costs[RUN_PHASES];
} bench;

static void count(const Buffer *body) {
    bench.costs[bench.phase].letters++;
    bench.costs[bench.phase].bytes += (int64_t)body->size;
}

static void send_letter(Link *link, Address to, Buffer *body) {
    (void)link;
    count(body);
    PUSH(&bench.sent, (Envelope){.to = to, .letter.body = *body});
    *body = (Buffer){0};
}

static bool receive_letter(Link *link, double deadline, Letter *letter) {
    (void)link;
    if (bench.taken == bench.arrived.count) {
        bench.deadline = deadline;
        sem_post(&bench.asked);
        sem_wait(&bench.answered);
    }
    if (bench.taken == bench.arrived.count)
        return false;
    *letter = bench.arrived.items[bench.taken++].letter;
    count(&letter->body);
    return true;
}

static double now(Link *link) {
    (void)link;
    return bench.simulated->now(bench.simulated);
}

static void run_round(void) {
    Link *link = bench.simulated;
    for (Envelope *sent = bench.sent.items; sent < bench.sent.items + bench.sent.count; sent++)
        link->send(link, sent->to, &sent->letter.body);
    bench.sent.count = bench.arrived.count = bench.taken = 0;
    double pace = post_pace(0, bench.network->ranks), deadline = bench.deadline;
    for (Letter letter; link->receive(link, deadline, &letter);) {
        deadline = fmin(deadline, ceil(now(link) / pace) * pace);
        PUSH(&bench.arrived, (Envelope){.letter = letter});
    }
}

static void report(void) {
    for (RunPhase phase = RUN_SAMPLING; phase <= RUN_RECORDING; phase++)
        printf("%s\"%s\": {\"seconds\": %g, \"letters\": %lld, \"bytes\": %lld}",
               phase == RUN_SAMPLING ? "{" : ", ", run_phase_names[phase], bench.costs[phase].seconds,
               (long long)bench.costs[phase].letters, (long long)bench.costs[phase].bytes);
    printf("}\n");
}

double real_run_enter(Run *run, RunPhase phase) __asm__("__real_run_enter");
double counting_run_enter(Run *run, RunPhase phase) __asm__("__wrap_run_enter");

// A step lasts until the next begins to sample.
double counting_run_enter(Run *run, RunPhase phase) {
    double seconds = cpu_seconds(CLOCK_THREAD_CPUTIME_ID);
    bench.costs[bench.phase].seconds += seconds - bench.phase_began;
    if (bench.phase == RUN_RECORDING && phase == RUN_SAMPLING) {
        report();
        memset(bench.costs, 0, sizeof bench.costs);
    }
    bench.phase = phase;
    bench.phase_began = seconds;
    return real_run_enter(run, phase);
}

static void *control(void *setup) {
    controller_run(setup);
    bench.has_ended = true;
    sem_post(&bench.asked);
    return NULL;
}

static Survey *survey_h100s(int32_t ranks) {
    enum { GPUS = 8 };
    Survey *surveys = NEW(Survey, ranks);
    for (int32_t rank = 0; rank < ranks; rank++) {
        surveys[rank] = (Survey){true, .host = rank / GPUS * GPUS, GPUS, .host_memory = 2e12};
        REQUIRE(catalogue_find("h100", &surveys[rank].type));
    }
    return surveys;
}

static void simulate(ControllerSetup setup, StandIns stand_ins) {
    Survey *surveys = survey_h100s(setup.ranks);
    stand_ins_start(&stand_ins, setup.ranks);
    bench.network = &stand_ins.network;
    bench.simulated = network_join(&stand_ins.network, controller_address, NULL, NULL);
    setup.link = &(Link){send_letter, receive_letter, now};
    setup.surveys = surveys;
    pthread_t controller;
    REQUIRE(sem_init(&bench.asked, 0, 0) == 0 && sem_init(&bench.answered, 0, 0) == 0 &&
            pthread_create(&controller, NULL, control, &setup) == 0);
    for (sem_wait(&bench.asked); !bench.has_ended; sem_wait(&bench.asked)) {
        run_round();
        sem_post(&bench.answered);
    }
    pthread_join(controller, NULL);
    stand_ins_free(&stand_ins);
    free(surveys);
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 7);
    int32_t ranks = (int32_t)strtol(argv[1], NULL, 10);
    Job job;
    RunFolder folder = {0};
    Assets assets = {0};
    Prompts train = {0}, eval = {0};
    Placement placement;
    JobSizes sizes;
    Error error;
    if (!job_load(&job, argv[6], argv + 7, argc - 7, &error) || !run_folder_claim(&folder, &job, &error) ||
        !assets_open(&assets, job.model, true, NULL, &error) ||
        !assets_open_roles(&assets, &job, true, &error) ||
        !prompts_open(&train, &job, &assets, PROMPTS_TRAIN, &error) ||
        !prompts_open(&eval, &job, &assets, PROMPTS_EVAL, &error) ||
        !placement_make(&placement, &job, assets_configs(&assets), DEVICE_CUDA, ranks, &error) ||
        !job_sizes_make(&sizes, &train, &eval, DEVICE_CUDA, ranks, &error) ||
        !run_folder_begin(&folder, 0, &error))
        fatal("%s", error.message);
    Forecasts seconds = {strtod(argv[3], NULL), strtod(argv[4], NULL), strtod(argv[5], NULL)};
    simulate((ControllerSetup){&job, &sizes, &placement, &train, &eval, &folder, .ranks = ranks},
             (StandIns){&train, strtod(argv[2], NULL), seconds});
    placement_free(&placement);
    prompts_close(&eval);
    prompts_close(&train);
    assets_close(&assets);
    run_folder_close(&folder);
    job_free(&job);
    return EXIT_DONE;
}
