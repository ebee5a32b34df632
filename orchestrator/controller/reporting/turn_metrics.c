#include "orchestrator/controller/reporting/turn_metrics.h"

static const Transcript *transcript_of(const Collection *collection, int32_t episode) {
    const Transcript *transcripts = collection->groups[episode / collection->group]->dialogues;
    return transcripts ? &transcripts[episode % collection->group] : NULL;
}

static void add_counts(TurnCounts *sum, const TurnCounts *more) {
    sum->calls += more->calls;
    sum->failed_calls += more->failed_calls;
    sum->malformed += more->malformed;
    sum->unanswered += more->unanswered;
    sum->cut_replies += more->cut_replies;
    sum->quoted_tokens += more->quoted_tokens;
    sum->seconds += more->seconds;
    sum->parking = parking_counts_sum(sum->parking, more->parking);
}

static void set_counts(json_t *metrics, const TurnCounts *sum) {
    const struct {
        const char *name;
        int64_t value;
    } counts[] = {
        {"turns/unanswered", sum->unanswered},
        {"tools/calls", sum->calls},
        {"tools/failures", sum->failed_calls},
        {"tools/malformed", sum->malformed},
        {"tools/cut_replies", sum->cut_replies},
        {"tools/quoted_tokens", sum->quoted_tokens},
        {"rollout/kv_kept", sum->parking.kept},
        {"rollout/kv_restored", sum->parking.restored},
        {"rollout/kv_recomputed", sum->parking.recomputed},
    };
    for (size_t i = 0; i < LENGTH(counts); i++)
        json_object_set_new(metrics, counts[i].name, json_integer(counts[i].value));
}

void turn_metrics_add(json_t *metrics, const Collection *collection) {
    if (collection->count == 0 || !transcript_of(collection, 0))
        return;
    TurnCounts sum = {0};
    int64_t turns = 0, most_turns = 0;
    double longest_wait = 0;
    for (int32_t i = 0; i < collection->count; i++) {
        const TurnCounts *counts = &transcript_of(collection, i)->counts;
        add_counts(&sum, counts);
        turns += collection->episodes[i].turn + 1;
        most_turns = LARGER(most_turns, collection->episodes[i].turn + 1);
        longest_wait = LARGER(longest_wait, counts->seconds);
    }
    json_object_set_new(metrics, "turns/mean", json_real((double)turns / collection->count));
    json_object_set_new(metrics, "turns/max", json_integer(most_turns));
    set_counts(metrics, &sum);
    json_object_set_new(metrics, "time/tools_mean", json_real(sum.seconds / collection->count));
    json_object_set_new(metrics, "time/tools_max", json_real(longest_wait));
}

void turn_metrics_describe(json_t *sample, const Collection *collection, int32_t episode) {
    const Transcript *transcript = transcript_of(collection, episode);
    if (!transcript)
        return;
    const Episode *sampled = &collection->episodes[episode];
    json_t *mask = json_array();
    for (int32_t i = 0; i < sampled->completion_length; i++)
        json_array_append_new(mask, json_integer(sampled->versions[i] != VERSION_GIVEN));
    json_object_set_new(sample, "mask", mask);
    json_object_set(sample, "messages", transcript->messages);
    if (transcript->prompt_text)
        json_object_set_new(sample, "prompt", json_string(transcript->prompt_text));
}
