#include "orchestrator/controller/placing/replanning.h"

#include "base/json_values.h"
#include "base/log.h"
#include "orchestrator/controller/placing/observation.h"
#include "orchestrator/planner/choice.h"
#include "orchestrator/planner/cost/corrections.h"
#include "orchestrator/planner/wording.h"

struct Replanner {
    Problem problem; // for the requested layout
    Advisor advisor;
    Lag *lags;     // [ranks] for observe_slowdowns
    bool has_news; // from a step that the model can speak for
};

static bool make_problem(Problem *problem, const ControllerSetup *setup, const Job *job,
                         const Placement *plain, Lengths lengths) {
    Cluster cluster = survey_cluster(setup->surveys, setup->ranks, job, plain);
    PlannerInput input = {job, setup->train->assets, setup->sizes, plain};
    bool ok = problem_make(problem, input, &cluster, lengths, &(Error){0});
    cluster_free(&cluster);
    return ok;
}

static void prime_sampler(Placing *placing) {
    prime_balancer(&placing->collector->balancer, &placing->replanner->problem,
                   placing->run->placement.pools[ROLE_ROLLOUT]);
}

void replanning_open(Placing *placing) {
    const ControllerSetup *setup = placing->run->setup;
    const Job *job = &placing->requested;
    Placement plain;
    if (!setup->surveys || setup->ranks == 1 ||
        !placement_make(&plain, job, assets_configs(setup->train->assets),
                        placing->run->placement.pools[ROLE_TRAINER].device, setup->ranks, &(Error){0}))
        return;
    Replanner replanner = {0};
    if (make_problem(&replanner.problem, setup, job, &plain,
                     lengths_at_most(job, setup->sizes->longest_prompt))) {
        replanner.lags = NEW(Lag, setup->ranks);
        placing->replanner = CLONE(Replanner, &replanner, 1);
        prime_sampler(placing);
    }
    placement_free(&plain);
}

void replanning_close(Placing *placing) {
    Replanner *replanner = placing->replanner;
    if (!replanner)
        return;
    advisor_free(&replanner->advisor);
    problem_free(&replanner->problem);
    free(replanner->lags);
    free(replanner);
    placing->replanner = NULL;
}

// A step with little to compute is all messages and waking up, of which the model knows nothing.
static bool is_worth_modelling(Problem problem, const Placement *placement) {
    const double least_seconds = 0.05;
    problem.corrections = (Corrections){0};
    problem.work.env_seconds = 0;
    return forecast(&problem, placement).step >= least_seconds;
}

void replanning_observe(Placing *placing, const StepResult *result) {
    Replanner *replanner = placing->replanner;
    if (!replanner || result->batch.count == 0)
        return;
    Problem *problem = &replanner->problem;
    const Placement *current = &placing->run->placement;
    observe_samples(&problem->work, result);
    replanner->has_news = is_worth_modelling(*problem, current);
    if (!replanner->has_news)
        return;
    const LoadBalancer *balancer = &placing->collector->balancer;
    problem->work.env_seconds = observe_env_seconds(&problem->work, result, balancer);
    if (!observe_slowdowns(problem, current->pools[ROLE_ROLLOUT], balancer, replanner->lags))
        return; // or one rank's lag would be blamed on all
    Forecast expected = forecast(problem, current);
    Timings timings = observe_timings(&expected, result, balancer);
    corrections_learn(problem, current, &timings);
}

// `outcome` holds what came of the advice. This takes it.
static void log_decision(const Placing *placing, const Advice *advice, const Placement *from,
                         const char *decision, json_t *outcome) {
    const Run *run = placing->run;
    Lengths lengths = placing->replanner->problem.work.lengths;
    json_t *line =
        json_pack("{s:i, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:i, s:o, s:{s:o, s:o, s:o}}", "step",
                  run->step, "decision", decision, "trigger", advice->trigger, "from", placement_json(from),
                  "to", placement_json(&advice->placement), "before", forecast_json(&advice->before), "after",
                  forecast_json(&advice->after), "saving", json_finite(advice_saving(advice)), "horizon",
                  json_finite(advice->horizon), "steps_left", run->job->steps - run->step, "price",
                  price_json(&advice->price), "lengths", "prompt", json_finite(lengths.prompt), "mean",
                  json_finite(lengths.mean), "max", json_finite(lengths.longest));
    json_object_update_new(line, outcome);
    run_folder_append(run->setup->folder, LOG_DECISIONS, line);
    json_decref(line);
}

static void record_move(Placing *placing, const Advice *advice, const Placement *from, const MoveCost *cost) {
    log_decision(placing, advice, from, "move",
                 json_pack("{s:{s:o, s:I}}", "cost", "seconds", json_finite(cost->seconds), "sent_bytes",
                           (json_int_t)cost->sent_bytes));
    corrections_learn_move(&placing->replanner->problem.corrections, from, &advice->placement,
                           cost->seconds / advice->price.seconds);
    prime_sampler(placing);
}

static void follow(Placing *placing, const Advice *advice, const Placement *from) {
    MoveCost cost;
    Error error;
    bool moved = moving_apply(placing, &advice->placement, &cost, &error);
    advisor_conclude(&placing->replanner->advisor, moved);
    if (!moved) {
        log_decision(placing, advice, from, "refused", json_pack("{s:s}", "error", error.message));
        return;
    }
    record_move(placing, advice, from, &cost);
    Buffer text = {0};
    describe_placement(&advice->placement, &text);
    log_info("moved after step %d, in %s, to save %s a step: %s", placing->run->step,
             phrase_seconds(cost.seconds).text, phrase_seconds(advice_saving(advice)).text,
             buffer_text(&text));
    buffer_free(&text);
}

void replanning_move_if_it_pays(Placing *placing) {
    Replanner *replanner = placing->replanner;
    const Run *run = placing->run;
    if (!replanner || !replanner->has_news || !run->job->replan ||
        !choice_is_open((PlannerInput){&placing->requested, run->setup->train->assets,
                                       .plain = &replanner->problem.plain}))
        return;
    replanner->has_news = false;
    Placement from = placement_clone(&run->placement); // a move frees the one that it leaves
    Advice advice =
        advisor_consider(&replanner->advisor, &replanner->problem, &from, run->job->steps - run->step);
    if (advice.decision == DECISION_MOVE)
        follow(placing, &advice, &from);
    else if (advice.decision == DECISION_STAY)
        log_decision(placing, &advice, &from, "stay", json_object());
    placement_free(&advice.placement);
    placement_free(&from);
}

static void inherit(Problem *problem, const Problem *earlier) {
    problem->corrections = earlier->corrections;
    problem->work.env_seconds = earlier->work.env_seconds;
    problem->work.inert = earlier->work.inert;
    for (size_t rank = 0; rank < problem->cluster.ranks.count; rank++)
        problem->cluster.ranks.items[rank].slowdown = earlier->cluster.ranks.items[rank].slowdown;
}

void replanning_propose(Rescale *rescale, const Placing *placing, const Job *requested, Placement plain) {
    const Replanner *replanner = placing->replanner;
    const Run *run = placing->run;
    *rescale = (Rescale){.advice.placement = plain};
    if (!replanner ||
        !make_problem(&rescale->problem, run->setup, requested, &plain, replanner->problem.work.lengths))
        return;
    placement_free(&plain);
    inherit(&rescale->problem, &replanner->problem);
    rescale->advice = advise_forced_move(&rescale->problem, &run->placement, run->job->steps - run->step);
    rescale->advice.before = forecast(&replanner->problem, &run->placement);
}

void replanning_describe(const Rescale *rescale, json_t *reply) {
    const Advice *advice = &rescale->advice;
    if (advice->decision == DECISION_NONE)
        return;
    json_object_update_new(reply,
                           json_pack("{s:o, s:o, s:o}", "before", forecast_json(&advice->before), "after",
                                     forecast_json(&advice->after), "price", price_json(&advice->price)));
}

void replanning_adopt(Placing *placing, Rescale *rescale) {
    Replanner *replanner = placing->replanner;
    if (rescale->advice.decision == DECISION_NONE) { // the figures no longer fit the run
        replanning_close(placing);
        return;
    }
    advisor_free(&replanner->advisor);
    problem_free(&replanner->problem);
    *replanner = (Replanner){rescale->problem, .lags = replanner->lags};
    rescale->problem = (Problem){0};
}

bool replanning_move(Placing *placing, Rescale *rescale, MoveCost *cost, Error *error) {
    Placement from = placement_clone(&placing->run->placement);
    bool moved = moving_apply(placing, &rescale->advice.placement, cost, error);
    if (moved)
        replanning_adopt(placing, rescale);
    if (moved && placing->replanner)
        record_move(placing, &rescale->advice, &from, cost);
    placement_free(&from);
    return moved;
}

void rescale_free(Rescale *rescale) {
    placement_free(&rescale->advice.placement);
    problem_free(&rescale->problem);
}
