#include "tests/simulator/launch.h"

#include "base/files.h"
#include "orchestrator/controller/controller.h"
#include "orchestrator/spec/job_file.h"
#include "reshard/checkpoint/store.h"
#include "tests/simulator/mischief.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef VECTOR(char *) Overrides;

#define SET(overrides, ...) PUSH(overrides, string_format(__VA_ARGS__))

static void choose_work(Overrides *overrides, Dice dice) {
    static const char *const kv_choices[] = {"auto", "keep", "host", "drop"};
    int32_t prompts = dice_between(&dice, 1, 6);
    SET(overrides, "seed=%d", dice_between(&dice, 0, 1000));
    SET(overrides, "steps=%d", dice_between(&dice, 3, MOST_STEPS));
    SET(overrides, "rollout.prompts=%d", prompts);
    SET(overrides, "rollout.group=%d", dice_between(&dice, 2, 4));
    SET(overrides, "rollout.max_lag=%d", dice_chance(&dice, 0.5) ? 0 : dice_between(&dice, 1, 3));
    SET(overrides, "trainer.updates=%d", dice_between(&dice, 1, prompts > 1 ? 2 : 1));
    SET(overrides, "trainer.micro_tokens=%d", 8 << dice_between(&dice, 0, 3));
    SET(overrides, "trainer.epochs=%d", dice_between(&dice, 1, 2));
    SET(overrides, "algorithm.name=%s", dice_chance(&dice, 0.2) ? "ppo" : "grpo");
    SET(overrides, "algorithm.kl=%s", dice_chance(&dice, 0.5) ? "0" : "0.1");
    SET(overrides, "checkpoint.every=%d", dice_between(&dice, 1, 4));
    SET(overrides, "checkpoint.keep=%d", dice_between(&dice, 1, 2));
    SET(overrides, "eval.every=%d", dice_between(&dice, 0, 4));
    if (dice_chance(&dice, 0.3)) {
        SET(overrides, "algorithm.dynamic_sampling=true");
        SET(overrides, "algorithm.max_resamples=%d", dice_between(&dice, 1, 3));
    }
    if (dice_chance(&dice, 0.5)) {
        SET(overrides, "env.tools=[{type: calculator}]");
        SET(overrides, "rollout.waiting_kv=%s", kv_choices[dice_between(&dice, 0, 3)]);
    }
}

Job launch_job(Launch *launch) {
    Overrides overrides = {0};
    SET(&overrides, "output=%s/run", launch->folder);
    choose_work(&overrides, launch->job);
    Job job;
    Error error;
    if (!job_load(&job, "tests/simulator/job.yaml", overrides.items, (int)overrides.count, &error))
        fatal("%s", error.message);
    for (size_t i = 0; i < overrides.count; i++)
        free(overrides.items[i]);
    free(overrides.items);
    return job;
}

// It tries layouts until one is possible.
static void choose_layout(Fleet *fleet, Job *job, const Assets *assets) {
    Dice *dice = &fleet->dice;
    do {
        fleet->count = fleet->is_calm ? 1 : dice_between(dice, 1, MOST_RANKS);
        job->workers = dice_between(dice, 1, fleet->count);
        job->placement.kind = dice_chance(dice, 0.5) ? JOB_PLACEMENT_SPLIT : JOB_PLACEMENT_COLOCATED;
        job->rollout.tp = 1 << dice_between(dice, 0, 3);
        job->trainer.tp = 1 << dice_between(dice, 0, 3);
        job->trainer.cp = dice_between(dice, 1, 4);
        job->trainer.shard_weights = dice_chance(dice, 0.4);
    } while (!placement_make(&fleet->placement, job, assets_configs(assets), DEVICE_CPU, fleet->count,
                             &(Error){0}));
}

static void succeed(bool ok, const Error *error) {
    if (!ok)
        fatal("%s", error->message);
}

static Manifest newest_checkpoint(const Job *job) {
    char *store = run_folder_checkpoints(job->output);
    StoredCheckpointList list = {0};
    Manifest manifest = {0};
    Error error;
    succeed(checkpoint_store_list(&list, store, &error), &error);
    succeed(list.count == 0 || checkpoint_store_read(&manifest, list.items, &error) == MANIFEST_WHOLE,
            &error);
    checkpoint_store_list_free(&list);
    free(store);
    return manifest;
}

static void give_up(void *context, Buffer *data) {
    (void)context, (void)data;
    fatal("the job neither ends nor notices that it is stuck");
}

static int simulate(Launch *launch, Job *job, ControllerSetup setup) {
    const double ample_seconds = 5000;
    Manifest saved = newest_checkpoint(job);
    const PartRecord *policy = parts_find(&saved.parts, PART_POLICY);
    Fleet *fleet = NEW(Fleet, 1);
    *fleet = (Fleet){job, setup.train->assets->tokenizer, launch->ledger, .dice = launch->launch,
                     .is_calm = launch->is_calm};
    choose_layout(fleet, job, setup.train->assets);
    Placement placement = placement_clone(&fleet->placement);
    JobSizes sizes;
    Error error;
    succeed(job_sizes_make(&sizes, setup.train, setup.eval, DEVICE_CPU, fleet->count, &error) &&
                run_folder_begin(setup.folder, (int32_t)saved.step, &error),
            &error);

    fleet->micro_tokens = sizes.micro_tokens;
    double latency = dice_chance(&fleet->dice, 0.5) ? 1e-4 : 1e-2;
    network_open(&fleet->network, fleet->count, dice_split(&fleet->dice), latency);
    network_after(&fleet->network, ample_seconds, give_up, NULL, NULL);
    ledger_rewind(launch->ledger, (int32_t)saved.step);
    fleet_start(fleet, (int32_t)saved.step, policy ? policy->checksums[CHECKPOINT_MASTER] : job->seed);
    Mischief mischief;
    mischief_start(&mischief, fleet, launch->may_end_early);

    setup.sizes = &sizes;
    setup.placement = &placement;
    setup.link = network_join(&fleet->network, controller_address, NULL, NULL);
    setup.ranks = fleet->count;
    setup.steps_done = (int32_t)saved.step;
    setup.saved_state = saved.state;
    controller_run(&setup);

    int status = fleet_finish(fleet);
    placement_free(&placement);
    manifest_free(&saved);
    free(fleet);
    return status;
}

static int run_child(Launch *launch) {
    static const Process processes[MOST_RANKS];
    Job job = launch_job(launch);
    if (job_has_turns(&job))
        job.env.catalog.tools =
            json_pack("[{s:s, s:{s:s}}]", "type", "function", "function", "name", "lookup");
    RunFolder folder = {0};
    Assets assets = {0};
    Prompts train = {0}, eval = {0};
    Error error;
    succeed(run_folder_claim(&folder, &job, &error) && assets_open(&assets, job.model, true, NULL, &error) &&
                assets_open_roles(&assets, &job, true, &error) &&
                prompts_open(&train, &job, &assets, PROMPTS_TRAIN, &error) &&
                prompts_open(&eval, &job, &assets, PROMPTS_EVAL, &error),
            &error);
    assets.source.config.heads = MOST_RANKS; // for every TP; no tensor is ever made
    int status = simulate(
        launch, &job,
        (ControllerSetup){&job, .train = &train, .eval = &eval, .folder = &folder, .processes = processes});
    prompts_close(&eval);
    prompts_close(&train);
    assets_close(&assets);
    run_folder_close(&folder);
    catalog_free(&job.env.catalog);
    job_free(&job);
    return status;
}

int launch_run(Launch launch) {
    fflush(NULL);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        char *log = path_join(launch.folder, "log");
        REQUIRE(freopen(log, "w", stderr) && dup2(fileno(stderr), STDOUT_FILENO) >= 0);
        setvbuf(stderr, NULL, _IONBF, 0);
        free(log);
        exit(run_child(&launch));
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
