#include "orchestrator/episodes/turns.h"

#include "base/log.h"
#include "orchestrator/episodes/env_calls.h"
#include "orchestrator/episodes/rewarding.h"
#include "orchestrator/episodes/turn_text.h"

static bool open_format(DialogueFormat *format, const Job *job, const Assets *assets, Error *error) {
    return dialogue_format_open(format, assets->tokenizer, assets->chat, job->data.template_variables,
                                error) ||
           error_wrap(error, "env.tools");
}

bool turns_check(const Job *job, const Assets *assets, Error *error) {
    if (!job_has_turns(job))
        return true;
    DialogueFormat format;
    if (!open_format(&format, job, assets, error))
        return false;
    if (!format.shows_tools)
        log_warning("the model's chat template does not list tools: describe them in the prompt");
    return true;
}

Turns turns_create(Workers *workers, const Prompts *source, int64_t channel, Role sampler) {
    Turns turns = {workers, channel, sampler, .tool_seconds = json_object()};
    Error error;
    if (job_has_turns(source->job) && !open_format(&turns.format, source->job, source->assets, &error))
        fatal("%s", error.message);
    return turns;
}

void turns_free(Turns *turns) {
    json_decref(turns->tool_seconds);
}

void turns_begin(Turns *turns, PromptGroup *group) {
    const Job *job = group->source->job;
    if (!job_has_turns(job))
        return;
    group->transcripts = transcripts_create(group->count);
    for (int32_t i = 0; env_calls_need_opening(job) && i < group->count; i++) {
        group->stages[i] = STAGE_OPENING;
        env_calls_open(group, turns->workers, i);
    }
}

// Shards have no common clock, so the note brings the time with it.
static void tell_sampler(const Turns *turns, int32_t replica, ParkingNote note) {
    Workers *workers = turns->workers;
    note.now = workers_now(workers);
    if (replica >= 0)
        workers_post_replica(workers, replica,
                             &(Message){MESSAGE_PARK, turns->channel, .role = turns->sampler, .park = note},
                             0);
}

static void end_episode(const Turns *turns, PromptGroup *group, int32_t index, int32_t replica) {
    tell_sampler(turns, replica, (ParkingNote){group->episodes[index].id, .seconds = PARKED_FOR_GOOD});
    rewarding_begin(group, turns->workers, index);
}

static double expected_seconds(const Turns *turns, const json_t *calls) {
    const double unknown = 1;
    double longest = 0;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *known = json_object_get(turns->tool_seconds, call_name(json_array_get(calls, i)));
        longest = LARGER(longest, known ? json_real_value(known) : unknown);
    }
    return longest;
}

// Failed calls teach nothing, and their names may be any that the model makes up.
static void learn_seconds(Turns *turns, const json_t *calls, const json_t *results, double seconds) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        if (result_has_failed(json_array_get(results, i)))
            continue;
        const char *name = call_name(json_array_get(calls, i));
        const json_t *known = json_object_get(turns->tool_seconds, name);
        double before = known ? json_real_value(known) : seconds;
        json_object_set_new(turns->tool_seconds, name, json_real(before + (seconds - before) / 8));
    }
}

static void call_tools(const Turns *turns, PromptGroup *group, int32_t index, int32_t replica) {
    Transcript *transcript = &group->transcripts[index];
    const json_t *calls = transcript_calls(transcript);
    size_t count = SMALLER(json_array_size(calls), (size_t)group->source->job->env.max_calls);
    json_t *requests = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(requests, json_object_get(json_array_get(calls, i), "function"));
    group->stages[index] = STAGE_CALLING;
    transcript->called_at = workers_now(turns->workers);
    env_calls_run_tools(group, turns->workers, index, requests);
    tell_sampler(turns, replica,
                 (ParkingNote){group->episodes[index].id, .seconds = expected_seconds(turns, calls)});
    json_decref(requests);
}

static bool may_have_another_turn(const Episode *episode, const Job *job) {
    return episode->completion_length < job->rollout.max_new_tokens &&
           (job->env.max_turns == 0 || episode->turn + 1 < job->env.max_turns);
}

static void end_turn(const Turns *turns, PromptGroup *group, int32_t index, int32_t replica) {
    Transcript *transcript = &group->transcripts[index];
    turn_text_read(&turns->format, group, index);
    bool has_calls = transcript_calls(transcript) != NULL;
    if (has_calls && may_have_another_turn(&group->episodes[index], group->source->job)) {
        call_tools(turns, group, index, replica);
        return;
    }
    transcript->counts.unanswered += has_calls;
    end_episode(turns, group, index, replica);
}

void turns_take_sample(Turns *turns, PromptGroup *group, int32_t index, int32_t replica,
                       ParkingCounts resumed) {
    if (group->transcripts) {
        TurnCounts *counts = &group->transcripts[index].counts;
        counts->parking = parking_counts_sum(counts->parking, resumed);
    }
    if (group->episodes[index].ending == ENDING_NONE)
        group->stages[index] = STAGE_READY;
    else if (group->transcripts)
        end_turn(turns, group, index, replica);
    else
        rewarding_begin(group, turns->workers, index);
}

static void warn_once(Turns *turns, const Episode *episode, const Error *error) {
    if (!turns->has_warned)
        log_warning("episode %lld: %s (said only once)", (long long)episode->id, error->message);
    turns->has_warned = true;
}

static void take_replies(Turns *turns, PromptGroup *group, int32_t index, int32_t replica,
                         const json_t *results) {
    Transcript *transcript = &group->transcripts[index];
    double seconds = workers_now(turns->workers) - transcript->called_at;
    transcript->counts.seconds += seconds;
    learn_seconds(turns, transcript_calls(transcript), results, seconds);
    Error error;
    Joining joining = turn_text_reply(&turns->format, group, index, results, &error);
    if (joining == JOINING_FAILED)
        warn_once(turns, &group->episodes[index], &error);
    if (joining == JOINING_DONE) {
        group->stages[index] = STAGE_READY;
        return;
    }
    transcript->counts.unanswered++;
    end_episode(turns, group, index, replica);
}

static void take_observation(Turns *turns, PromptGroup *group, int32_t index, const json_t *result) {
    scores_note_opening(&group->scores[index], result);
    Error error;
    if (!turn_text_observe(&turns->format, group, index, result, &error))
        warn_once(turns, &group->episodes[index], &error);
    group->stages[index] = STAGE_READY;
}

bool turns_take_result(Turns *turns, PromptGroup *group, int32_t replica, const Message *result) {
    int32_t index = result->item;
    Stage stage = index >= 0 && index < group->count ? group->stages[index] : STAGE_REWARDING;
    if (stage != STAGE_OPENING && stage != STAGE_CALLING)
        return false;
    json_t *results = env_calls_results(result);
    if (stage == STAGE_OPENING)
        take_observation(turns, group, index, json_array_get(results, 0));
    else
        take_replies(turns, group, index, replica, results);
    json_decref(results);
    return true;
}

void turns_take_progress(Turns *turns, const PromptGroup *group, int32_t replica, const Message *progress) {
    double seconds = progress->tool_progress.seconds_left;
    if (group->stages[progress->item] == STAGE_CALLING && seconds >= 0)
        tell_sampler(turns, replica, (ParkingNote){group->episodes[progress->item].id, .seconds = seconds});
}
