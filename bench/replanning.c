// Simulates runs on clusters of H100s, to compare the planner's moves with four other policies.
//
// A simulated step takes what the cost model says, but with errors that the planner must find out for itself:
// a factor for each role, one for each of its TPs, one for moves, and noise. Each run prints a line of JSON.
//
// Usage, from the project's root: bench_replanning [SEEDS [8|64|256|1024|0 [FIRST_SEED]]]
// where 0 stands for every number of GPUs.
#include "base/log.h"
#include "base/random.h"
#include "orchestrator/planner/premises.h"
#include "orchestrator/spec/job_file.h"
#include "reshard/planner/advisor.h"
#include "reshard/planner/assignment.h"

#include <math.h>
#include <stdio.h>

enum { STEPS = 480, POOLS = 3, PROMPT_TOKENS = 512, MOST_CANDIDATES = 256 };

#define MODEL(hidden, layers, heads, ffn)                                                                    \
    "model={model_type: llama, vocab_size: 128256, max_position_embeddings: 16384, num_key_value_heads: 8, " \
    "head_dim: 128, hidden_size: " #hidden ", num_hidden_layers: " #layers ", num_attention_heads: " #heads  \
    ", intermediate_size: " #ffn "}"

typedef struct {
    int32_t gpus;
    const char *name;
    char *model, *prompts;
} Scale;

static const Scale scales[] = {{8, "8B", MODEL(4096, 32, 32, 14336), "rollout.prompts=64"},
                               {64, "8B", MODEL(4096, 32, 32, 14336), "rollout.prompts=512"},
                               {256, "32B", MODEL(5120, 64, 64, 25600), "rollout.prompts=1024"},
                               {1024, "70B", MODEL(8192, 80, 64, 28672), "rollout.prompts=2048"}};

typedef enum { GROWING, OSCILLATING, CHANGING_POOL, STORIES } Story;
static const char *const story_names[] = {"growing", "oscillating", "pool"};

typedef struct {
    int32_t pool;
    Lineup lineup;
    double steps[STEPS];            // infinite while the pool is another
    double least_price;             // of a move to it, wherever from
    double prices[MOST_CANDIDATES]; // of moves from it, or 0 until one is needed
} Candidate;

typedef struct {
    const Study *studies; // [POOLS] all of the GPUs, half, and three quarters
    Problem truths[POOLS];
    uint64_t random;
    int32_t pools[STEPS];
    Lengths lengths[STEPS];
    VECTOR(Candidate) candidates;
} Trial;

// A factor between 1 / spread and spread.
static double draw(Trial *trial, double spread) {
    trial->random = random_at(trial->random, 0);
    return pow(spread, 2 * random_unit(trial->random) - 1);
}

static void hide_errors(Trial *trial) {
    Problem *truth = trial->truths;
    *truth = trial->studies->problem;
    truth->move_correction = draw(trial, 2);
    for (Part *part = truth->parts; part < truth->parts + MAX_PARTS; part++) {
        part->correction = draw(trial, 1.3);
        for (int32_t i = 0; i < part->size_count; i++)
            part->sizes[i].correction = draw(trial, 1.03);
    }
    for (int32_t pool = 1; pool < POOLS; pool++) {
        trial->truths[pool] = trial->studies[pool].problem;
        corrections_inherit(&trial->truths[pool], truth);
    }
}

static double mean_length(Story story, int32_t step) {
    const double shortest = 128, longest = 4096;
    enum { SPELL = 3 };
    if (story == GROWING)
        return shortest * pow(longest / shortest, (double)step / STEPS);
    if (story == OSCILLATING)
        return step / SPELL % 2 ? longest / 4 : shortest;
    return longest / 8;
}

static void write_story(Trial *trial, Story story) {
    const Job *job = &trial->studies->job;
    for (int32_t step = 0; step < STEPS; step++) {
        trial->pools[step] = story == CHANGING_POOL ? step / (STEPS / 6) % POOLS : 0;
        trial->lengths[step] =
            lengths_typical(PROMPT_TOKENS, mean_length(story, step) * draw(trial, 1.15),
                            job->rollout.max_new_tokens, job->rollout.prompts * job->rollout.group);
    }
}

static const Problem *truth_at(Trial *trial, int32_t step) {
    Problem *truth = &trial->truths[trial->pools[step]];
    truth->work.lengths = trial->lengths[step];
    return truth;
}

static void add_candidate(Trial *trial, int32_t pool, const Lineup *lineup) {
    for (size_t i = 0; i < trial->candidates.count; i++)
        if (lineups_match(&trial->candidates.items[i].lineup, lineup))
            return;
    REQUIRE(trial->candidates.count < MOST_CANDIDATES);
    Price price = price_move(&trial->truths[pool], lineup, lineup);
    Candidate candidate = {pool, lineup_clone(lineup),
                           .least_price = price.group_seconds + price.refresh_seconds};
    for (int32_t step = 0; step < STEPS; step++)
        candidate.steps[step] =
            trial->pools[step] == pool ? forecast(truth_at(trial, step), lineup).step : INFINITY;
    PUSH(&trial->candidates, candidate);
}

static void add_best(Trial *trial, int32_t pool, const Problem *truth) {
    Proposals proposals = search(truth, 1.03);
    for (size_t i = 0; i < proposals.count; i++)
        add_candidate(trial, pool, &proposals.items[i].lineup);
    proposals_free(&proposals);
}

// The truly best lineups at each pool and each tenth of a rise in length, and at the run's mean lengths.
static void find_candidates(Trial *trial) {
    bool is_searched[POOLS][128] = {0};
    for (int32_t step = 0; step < STEPS; step++) {
        bool *mark = &is_searched[trial->pools[step]][(int)(10 * log(trial->lengths[step].mean))];
        if (!*mark)
            add_best(trial, trial->pools[step], truth_at(trial, step));
        *mark = true;
    }
    Problem on_average = trial->truths[0];
    on_average.work.lengths = lengths_average(trial->lengths, STEPS);
    add_best(trial, 0, &on_average);
}

static double price_between(Trial *trial, size_t from, size_t to) {
    Candidate *source = &trial->candidates.items[from], *target = &trial->candidates.items[to];
    if (from != to && source->prices[to] == 0) {
        const Problem *truth = &trial->truths[target->pool];
        Lineup assigned = assign_shards(truth, &source->lineup, &target->lineup);
        source->prices[to] = price_move(truth, &source->lineup, &assigned).seconds;
        lineup_free(&assigned);
    }
    return source->prices[to];
}

typedef struct {
    double seconds;
    int32_t moves;
} Outcome;

static Outcome follow(Trial *trial, const size_t *schedule) {
    Outcome outcome = {0};
    for (int32_t step = 0; step < STEPS; step++) {
        size_t before = schedule[step > 0 ? step - 1 : 0];
        outcome.moves += schedule[step] != before;
        outcome.seconds += price_between(trial, before, schedule[step]) +
                           trial->candidates.items[schedule[step]].steps[step];
    }
    return outcome;
}

// The fastest over those steps from `first` to `last` that have this pool.
static size_t fastest(const Trial *trial, int32_t pool, int32_t first, int32_t last) {
    size_t best = 0;
    double least = INFINITY;
    for (size_t i = 0; i < trial->candidates.count; i++) {
        double seconds = 0;
        for (int32_t step = first; step <= last; step++)
            seconds += trial->pools[step] == pool ? trial->candidates.items[i].steps[step] : 0;
        best = seconds < least ? i : best;
        least = fmin(least, seconds);
    }
    return best;
}

// One lineup for each size of the pool, chosen in hindsight.
static Outcome stay_fixed(Trial *trial) {
    size_t schedule[STEPS], best[POOLS];
    for (int32_t pool = 0; pool < POOLS; pool++)
        best[pool] = fastest(trial, pool, 0, STEPS - 1);
    for (int32_t step = 0; step < STEPS; step++)
        schedule[step] = best[trial->pools[step]];
    return follow(trial, schedule);
}

// Takes whatever would have been best for the step before. It is spared the planner's ignorance and its
// start.
static Outcome switch_as_oracle(Trial *trial) {
    size_t schedule[STEPS];
    for (int32_t step = 0; step < STEPS; step++) {
        int32_t seen = step > 0 && trial->pools[step - 1] == trial->pools[step] ? step - 1 : step;
        schedule[step] = fastest(trial, trial->pools[step], seen, seen);
    }
    return follow(trial, schedule);
}

// The shortest path through steps and candidates.
static double hindsight(Trial *trial) {
    double totals[MOST_CANDIDATES] = {0}, next[MOST_CANDIDATES] = {0};
    size_t count = trial->candidates.count, leader = 0;
    for (int32_t step = 0; step < STEPS; step++) {
        for (size_t to = 0; to < count; to++) {
            const Candidate *target = &trial->candidates.items[to];
            double arrival = totals[to];
            for (size_t i = 0; isfinite(target->steps[step]) && i < count; i++) {
                size_t from = (leader + i) % count; // which spares most others a pricing
                if (totals[from] + target->least_price < arrival)
                    arrival = fmin(arrival, totals[from] + price_between(trial, from, to));
            }
            next[to] = arrival + target->steps[step];
        }
        for (size_t i = 0; i < count; i++) {
            totals[i] = next[i];
            leader = next[i] < next[leader] ? i : leader;
        }
    }
    return totals[leader];
}

// What the controller keeps for the planner.
typedef struct {
    Problem belief;
    bool ignores_price;
    Experience experience;
    Advisor advisor;
    Lineup lineup;
    Outcome outcome;
} Run;

static void move(Run *run, Trial *trial, int32_t step, const Advice *advice) {
    double seconds = price_move(truth_at(trial, step), &run->lineup, &advice->lineup).seconds;
    corrections_learn_move(&run->belief, &run->experience, &run->lineup, &advice->lineup,
                           run->ignores_price ? 1 : seconds / advice->price.seconds);
    run->outcome.seconds += seconds;
    run->outcome.moves++;
    lineup_free(&run->lineup);
    run->lineup = lineup_clone(&advice->lineup);
    if (!run->ignores_price)
        add_candidate(trial, trial->pools[step], &run->lineup);
}

// The problem as the advisor is told it.
static Problem briefing(const Run *run) {
    Problem problem = run->belief;
    problem.move_correction *= !run->ignores_price;
    return problem;
}

static Advice change_pool(Run *run, const Study *study, int32_t step) {
    Problem belief = study->problem;
    corrections_inherit(&belief, &run->belief);
    belief.work.lengths = run->belief.work.lengths;
    run->belief = belief;
    advisor_free(&run->advisor);
    Lineup usual = lineup_of(&study->plain);
    Problem told = briefing(run);
    return advise_forced_move(&told, &run->lineup, &usual, STEPS - step);
}

static void replan(Run *run, Trial *trial, int32_t step) {
    bool is_forced = trial->pools[step] != trial->pools[step - 1];
    Problem told = briefing(run);
    Advice advice = is_forced ? change_pool(run, &trial->studies[trial->pools[step]], step)
                              : advisor_consider(&run->advisor, &told, &run->lineup, false, STEPS - step);
    if (advice.scores == VERDICT_MOVE && !is_forced)
        advisor_conclude(&run->advisor, &advice, true);
    if (advice.scores == VERDICT_MOVE)
        move(run, trial, step, &advice);
    lineup_free(&advice.lineup);
}

// It starts as a real run does, in the best lineup for completions of full length.
static Outcome plan(Trial *trial, bool ignores_price) {
    uint64_t first_noise = trial->random; // every policy meets the same
    Run run = {trial->studies->problem, ignores_price,
               .lineup = lineup_clone(&study_best(trial->studies)->lineup)};
    for (int32_t step = 0; step < STEPS; step++) {
        if (step > 0)
            replan(&run, trial, step);
        const Problem *truth = truth_at(trial, step);
        Forecast real = forecast(truth, &run.lineup);
        REQUIRE(real.excess == 0);
        run.outcome.seconds += real.step;
        Timings timings = {.sync = real.sync};
        for (int32_t part = 0; part < MAX_PARTS; part++)
            timings.seconds[part] = real.seconds[part] * draw(trial, 1.05);
        run.belief.work.lengths = trial->lengths[step];
        corrections_learn(&run.belief, &run.experience, &run.lineup, &timings);
    }
    advisor_free(&run.advisor);
    lineup_free(&run.lineup);
    trial->random = first_noise;
    return run.outcome;
}

static void compare(const Study *studies, const Scale *scale, Story story, int seed) {
    Trial *trial = NEW(Trial, 1);
    trial->studies = studies;
    trial->random = random_at((uint64_t)seed, (uint64_t)scale->gpus + story);
    hide_errors(trial);
    write_story(trial, story);
    find_candidates(trial);
    Outcome planned = plan(trial, false), switching = plan(trial, true);
    Outcome fixed = stay_fixed(trial), oracle = switch_as_oracle(trial);
    printf("{\"gpus\": %d, \"model\": \"%s\", \"max_lag\": %d, \"story\": \"%s\", \"seed\": %d, ",
           scale->gpus, scale->name, studies->job.rollout.max_lag, story_names[story], seed);
    printf("\"moves\": %d, \"switches\": %d, \"oracle_switches\": %d, ", planned.moves, switching.moves,
           oracle.moves);
    printf(
        "\"over_fixed\": %.4f, \"over_switching\": %.4f, \"over_oracle\": %.4f, \"over_hindsight\": %.4f}\n",
        planned.seconds / fixed.seconds, planned.seconds / switching.seconds,
        planned.seconds / oracle.seconds, planned.seconds / hindsight(trial));
    fflush(stdout);
    for (size_t i = 0; i < trial->candidates.count; i++)
        lineup_free(&trial->candidates.items[i].lineup);
    free(trial->candidates.items);
    free(trial);
}

static void simulate(const Scale *scale, char *lag, int first_seed, int seeds) {
    char *overrides[] = {scale->model,
                         scale->prompts,
                         lag,
                         "max_tp=8",
                         "rollout.max_new_tokens=7680",
                         "trainer.micro_tokens=8192"};
    Job job;
    Assets assets;
    Premises premises = {&assets};
    Study studies[POOLS];
    Error error;
    bool ok =
        job_load(&job, "configs/bench/main.yaml", overrides, LENGTH(overrides), &error) &&
        assets_open(&assets, job.model, true, NULL, &error) &&
        premises_find_devices(&premises, &job, "configs/clusters/h100-1024.yaml", false, NULL, &error) &&
        premises_find_prompts(&premises, &job, PROMPT_TOKENS, false, NULL, &error);
    for (int32_t pool = 0; ok && pool < POOLS; pool++) {
        job.workers = pool == 0 ? scale->gpus : scale->gpus * (pool + 1) / 4;
        ok = study_make(&studies[pool], &job, &premises, scale->gpus, 1, &error) &&
             (study_fits(&studies[pool]) || error_set(&error, "the job does not fit %d GPUs", job.workers));
    }
    if (!ok)
        fatal("%s", error.message);
    for (Story story = 0; story < STORIES; story++)
        for (int seed = first_seed; seed < first_seed + seeds; seed++)
            compare(studies, scale, story, seed);
    for (int32_t pool = 0; pool < POOLS; pool++)
        study_free(&studies[pool]);
    premises_free(&premises);
    assets_close(&assets);
    job_free(&job);
}

int main(int argc, char **argv) {
    long seeds = argc > 1 ? strtol(argv[1], NULL, 10) : 3, gpus = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    long first_seed = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    for (const Scale *scale = scales; scale < scales + LENGTH(scales); scale++) {
        if (gpus != 0 && gpus != scale->gpus)
            continue;
        simulate(scale, "rollout.max_lag=0", (int)first_seed, (int)seeds);
        simulate(scale, "rollout.max_lag=1", (int)first_seed, (int)seeds);
    }
    return EXIT_DONE;
}
