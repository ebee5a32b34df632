#include "orchestrator/controller/reporting/turn_metrics.h"

#include "orchestrator/controller/reporting/metric.h"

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
        metric_set_count(metrics, counts[i].name, counts[i].value);
}

void turn_metrics_add(json_t *metrics, const EpisodeBatch *batch) {
    if (batch->count == 0 || !batch_transcript(batch, 0))
        return;
    TurnCounts sum = {0};
    int64_t turns = 0, most_turns = 0;
    double longest_wait = 0;
    for (int32_t i = 0; i < batch->count; i++) {
        const TurnCounts *counts = &batch_transcript(batch, i)->counts;
        add_counts(&sum, counts);
        turns += batch->episodes[i].turn + 1;
        most_turns = LARGER(most_turns, batch->episodes[i].turn + 1);
        longest_wait = LARGER(longest_wait, counts->seconds);
    }
    metric_set(metrics, "turns/mean", (double)turns / batch->count);
    metric_set_count(metrics, "turns/max", most_turns);
    set_counts(metrics, &sum);
    metric_set(metrics, "time/tools_mean", sum.seconds / batch->count);
    metric_set(metrics, "time/tools_max", longest_wait);
}

void turn_metrics_describe(json_t *sample, const EpisodeBatch *batch, int32_t episode) {
    const Transcript *transcript = batch_transcript(batch, episode);
    if (!transcript)
        return;
    const Episode *sampled = &batch->episodes[episode];
    json_t *mask = json_array();
    for (int32_t i = 0; i < sampled->completion_length; i++)
        json_array_append_new(mask, json_integer(!episode_is_given(sampled, i)));
    json_object_set_new(sample, "mask", mask);
    json_object_set(sample, "messages", transcript->messages);
    if (transcript->prompt_text)
        json_object_set_new(sample, "prompt", json_string(transcript->prompt_text));
}
