#include "orchestrator/episodes/tooling.h"

#include "envs/calling.h"
#include "orchestrator/episodes/collector.h"

#include <string.h>

bool tooling_has_environments(const Job *job) {
    return job->env.catalog.environments != NULL;
}

int64_t tooling_episode_key(const Cohort *cohort, int32_t index) {
    return cohort->episodes[index].id * CHANNELS + cohort->tag % CHANNELS;
}

static Address address_of(const Cohort *cohort, const Crew *crew, int32_t index) {
    if (cohort->env_rank >= 0)
        return (Address){PARTY_ENVIRONMENTS, cohort->env_rank};
    return crew_environment(crew, index == WHOLE_COHORT ? cohort->position : cohort->episodes[index].id);
}

void tooling_send(Cohort *cohort, Crew *crew, int32_t index, Buffer *errand, int32_t answers) {
    Message request = {MESSAGE_ERRAND, cohort->tag, index, .payload = {errand->data, errand->size}};
    crew_post(crew, address_of(cohort, crew, index), &request, answers);
    buffer_free(errand);
}

static Caller caller_of(const Cohort *cohort, int32_t index) {
    return (Caller){&cohort->source->job->env.catalog, tooling_episode_key(cohort, index), cohort->tag,
                    cohort->prompt.row};
}

void tooling_open(Cohort *cohort, Crew *crew, int32_t index) {
    cohort->env_rank = address_of(cohort, crew, WHOLE_COHORT).rank;
    Buffer errand = {0};
    Caller caller = caller_of(cohort, index);
    calling_open(&errand, &caller);
    tooling_send(cohort, crew, index, &errand, 1);
}

void tooling_note_opening(Cohort *cohort, int32_t index, const json_t *result) {
    verdict_note_opening(&cohort->verdicts[index], result);
}

void tooling_call(Cohort *cohort, Crew *crew, int32_t index, const json_t *calls) {
    Buffer errand = {0};
    Caller caller = caller_of(cohort, index);
    for (size_t i = 0; i < json_array_size(calls); i++)
        calling_tool(&errand, &caller, json_array_get(calls, i));
    tooling_send(cohort, crew, index, &errand, 1);
}

void tooling_close(Cohort *cohort, Crew *crew, int32_t index) {
    Buffer errand = {0};
    Caller caller = caller_of(cohort, index);
    calling_close(&errand, &caller);
    tooling_send(cohort, crew, index, &errand, 0);
}

json_t *tooling_results(const Message *answer) {
    json_t *replies = errand_read_replies(answer->payload.data, answer->payload.size);
    for (size_t i = 0; i < json_array_size(replies); i++)
        json_array_set_new(replies, i, calling_result(json_array_get(replies, i)));
    return replies;
}

double tooling_seconds_left(const Message *progress) {
    double seconds;
    REQUIRE(progress->payload.size == sizeof seconds);
    memcpy(&seconds, progress->payload.data, sizeof seconds);
    return seconds;
}
