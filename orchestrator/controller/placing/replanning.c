#include "orchestrator/controller/placing/replanning.h"

#include "base/json_values.h"
#include "base/log.h"
#include "orchestrator/controller/placing/observation.h"
#include "orchestrator/planner/choice.h"
#include "orchestrator/planner/wording.h"

#include <math.h>

struct Replanner {
    Placement plain; // for the requested layout
    Problem problem;
    Experience experience;
    Advisor advisor;
    Lag *lags;     // [ranks] for observe_slowdowns
    bool has_news; // from a step that the model can speak for
    bool lacks_memory;
};

static Brief brief_of(const Placing *placing, const Job *job, const Placement *plain) {
    return (Brief){job, placing->run->setup->train->assets, placing->run->setup->outline, plain};
}

static bool make_problem(Problem *problem, const Placing *placing, const Job *job, const Placement *plain,
                         Lengths lengths) {
    Cluster cluster = survey_cluster(placing->run->setup->surveys, placing->run->setup->ranks, job, plain);
    bool ok = problem_make(problem, brief_of(placing, job, plain), &cluster, lengths, &(Error){0});
    cluster_free(&cluster);
    return ok;
}

static void prime_sampler(Placing *placing) {
    Team sampler = lineup_of(&placing->run->placement).teams[ROLE_ROLLOUT];
    prime_pace(&placing->collector->pace, &placing->replanner->problem, sampler);
}

void replanning_open(Placing *placing) {
    const ControllerSetup *setup = placing->run->setup;
    if (!setup->surveys || setup->ranks == 1)
        return;
    Replanner *replanner = placing->replanner = NEW(Replanner, 1);
    replanner->lags = NEW(Lag, setup->ranks);
    const Job *job = &placing->requested;
    bool ok = placement_make(&replanner->plain, job, assets_configs(setup->train->assets),
                             placing->run->placement.pools[ROLE_TRAINER].device, setup->ranks, &(Error){0}) &&
              make_problem(&replanner->problem, placing, job, &replanner->plain,
                           lengths_at_most(job, setup->outline->longest_prompt));
    if (ok)
        prime_sampler(placing);
    else
        replanning_close(placing);
}

void replanning_close(Placing *placing) {
    Replanner *replanner = placing->replanner;
    if (!replanner)
        return;
    advisor_free(&replanner->advisor);
    problem_free(&replanner->problem);
    placement_free(&replanner->plain);
    free(replanner->lags);
    free(replanner);
    placing->replanner = NULL;
}

// A step with little to compute is all messages and waking up, of which the model knows nothing.
static bool is_worth_modelling(const Problem *problem, const Lineup *lineup) {
    const double least_seconds = 0.05;
    Problem uncorrected = *problem;
    corrections_inherit(&uncorrected, &(Problem){0});
    uncorrected.work.env_seconds = 0;
    return forecast(&uncorrected, lineup).step >= least_seconds;
}

void replanning_observe(Placing *placing, const StepResult *result) {
    Replanner *replanner = placing->replanner;
    if (!replanner || result->batch.count == 0)
        return;
    Problem *problem = &replanner->problem;
    Lineup current = lineup_of(&placing->run->placement);
    observe_samples(&problem->work, result);
    replanner->has_news = is_worth_modelling(problem, &current);
    if (!replanner->has_news)
        return;
    replanner->lacks_memory = result->batch.preemptions > 0;
    const Pace *pace = &placing->collector->pace;
    problem->work.env_seconds = observe_env_seconds(&problem->work, result, pace);
    if (!observe_slowdowns(problem, current.teams[ROLE_ROLLOUT], pace, replanner->lags))
        return; // or one rank's lag would be blamed on all
    Forecast expected = forecast(problem, &current);
    Timings timings = observe_timings(problem, &expected, result, pace);
    corrections_learn(problem, &replanner->experience, &current, &timings);
}

// The caller adds what came of it, and releases it.
static json_t *describe_advice(const Placing *placing, const Advice *advice, const Lineup *from,
                               const char *decision) {
    Lengths lengths = placing->replanner->problem.work.lengths;
    return json_pack("{s:i, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:o, s:{s:o, s:o, s:o}}", "step",
                     placing->run->step, "decision", decision, "trigger", advice->trigger, "from",
                     lineup_json(from), "to", lineup_json(&advice->lineup), "before",
                     forecast_json(&advice->before), "after", forecast_json(&advice->after), "saving",
                     json_finite(advice->saving), "horizon", json_finite(advice->horizon), "steps_left",
                     placing->run->job->steps - placing->run->step, "price", price_json(&advice->price),
                     "lengths", "prompt", json_finite(lengths.prompt), "mean", json_finite(lengths.mean),
                     "max", json_finite(lengths.longest));
}

static void log_decision(Placing *placing, json_t *line) {
    run_folder_append(placing->run->setup->folder, LOG_DECISIONS, line);
    json_decref(line);
}

static void record_move(Placing *placing, const Advice *advice, const Lineup *from, const MoveCost *cost) {
    Replanner *replanner = placing->replanner;
    json_t *line = describe_advice(placing, advice, from, "move");
    json_object_set_new(line, "cost",
                        json_pack("{s:o, s:I}", "seconds", json_finite(cost->seconds), "sent_bytes",
                                  (json_int_t)cost->sent_bytes));
    log_decision(placing, line);
    corrections_learn_move(&replanner->problem, &replanner->experience, from, &advice->lineup,
                           cost->seconds / advice->price.seconds);
    prime_sampler(placing);
}

static void announce(Placing *placing, const Advice *advice, const MoveCost *cost) {
    Buffer text = {0};
    describe_lineup(&advice->lineup, &text);
    log_info("moved after step %d, in %s, to save %s a step: %s", placing->run->step,
             phrase_seconds(cost->seconds).text, phrase_seconds(advice->saving).text, buffer_text(&text));
    buffer_free(&text);
}

static void follow(Placing *placing, const Advice *advice, const Lineup *from) {
    Replanner *replanner = placing->replanner;
    Placement target = placement_of(&advice->lineup, &replanner->plain);
    MoveCost cost;
    Error error;
    bool moved = moving_go(placing, &target, &cost, &error);
    placement_free(&target);
    advisor_conclude(&replanner->advisor, advice, moved);
    if (moved) {
        record_move(placing, advice, from, &cost);
        announce(placing, advice, &cost);
        return;
    }
    json_t *line = describe_advice(placing, advice, from, "refused");
    json_object_set_new(line, "error", json_string(error.message));
    log_decision(placing, line);
}

// A move frees the placement that it leaves.
static Lineup clone_current(const Placing *placing) {
    Lineup borrowed = lineup_of(&placing->run->placement);
    return lineup_clone(&borrowed);
}

void replanning_move_if_it_pays(Placing *placing) {
    Replanner *replanner = placing->replanner;
    if (!replanner || !replanner->has_news || !placing->run->job->replan ||
        !choice_is_open(&placing->requested, &replanner->plain))
        return;
    replanner->has_news = false;
    Lineup from = clone_current(placing);
    Advice advice = advisor_consider(&replanner->advisor, &replanner->problem, &from, replanner->lacks_memory,
                                     placing->run->job->steps - placing->run->step);
    if (advice.scores == VERDICT_MOVE)
        follow(placing, &advice, &from);
    else if (advice.scores == VERDICT_STAY)
        log_decision(placing, describe_advice(placing, &advice, &from, "stay"));
    lineup_free(&advice.lineup);
    lineup_free(&from);
}

static void inherit(Problem *problem, const Problem *earlier) {
    corrections_inherit(problem, earlier);
    problem->work.env_seconds = earlier->work.env_seconds;
    problem->work.inert = earlier->work.inert;
    for (size_t rank = 0; rank < problem->cluster.seats.count; rank++)
        problem->cluster.seats.items[rank].slowdown = earlier->cluster.seats.items[rank].slowdown;
}

void replanning_propose(Rescale *rescale, const Placing *placing, const Job *requested, Placement plain) {
    const Replanner *replanner = placing->replanner;
    *rescale = (Rescale){.plain = plain};
    if (!replanner || !make_problem(&rescale->problem, placing, requested, &rescale->plain,
                                    replanner->problem.work.lengths)) {
        rescale->target = placement_clone(&plain);
        return;
    }
    inherit(&rescale->problem, &replanner->problem);
    Lineup current = lineup_of(&placing->run->placement), usual = lineup_of(&rescale->plain);
    Advice *advice = &rescale->advice;
    *advice = advise_forced_move(&rescale->problem, &current, &usual,
                                 placing->run->job->steps - placing->run->step);
    advice->trigger = "command";
    advice->before = forecast(&replanner->problem, &current);
    advice->saving = advice->before.step - advice->after.step;
    rescale->target = placement_of(&advice->lineup, &rescale->plain);
}

void replanning_describe(const Rescale *rescale, json_t *reply) {
    const Advice *advice = &rescale->advice;
    if (advice->scores == VERDICT_NONE)
        return;
    json_object_update_new(reply,
                           json_pack("{s:o, s:o, s:o}", "before", forecast_json(&advice->before), "after",
                                     forecast_json(&advice->after), "price", price_json(&advice->price)));
}

void replanning_adopt(Placing *placing, Rescale *rescale) {
    Replanner *replanner = placing->replanner;
    if (rescale->advice.scores == VERDICT_NONE) { // the figures no longer fit the run
        replanning_close(placing);
        return;
    }
    advisor_free(&replanner->advisor);
    problem_free(&replanner->problem);
    placement_free(&replanner->plain);
    *replanner =
        (Replanner){rescale->plain, rescale->problem, replanner->experience, .lags = replanner->lags};
    rescale->plain = (Placement){0};
    rescale->problem = (Problem){0};
}

bool replanning_move(Placing *placing, Rescale *rescale, MoveCost *cost, Error *error) {
    Lineup from = clone_current(placing);
    bool moved = moving_go(placing, &rescale->target, cost, error);
    if (moved)
        replanning_adopt(placing, rescale);
    if (moved && placing->replanner)
        record_move(placing, &rescale->advice, &from, cost);
    lineup_free(&from);
    return moved;
}

void rescale_free(Rescale *rescale) {
    placement_free(&rescale->target);
    placement_free(&rescale->plain);
    problem_free(&rescale->problem);
    lineup_free(&rescale->advice.lineup);
}
