#include "orchestrator/episodes/collector.h"

#include "orchestrator/episodes/dynamic_sampling.h"
#include "orchestrator/episodes/imitation.h"
#include "orchestrator/episodes/rewarding.h"

#include <string.h>

typedef VECTOR(Episode) EpisodeList;

// Adds the cohort's ready episodes to its replica's list. It stays with one replica, which has its prompt.
static void list_ready(Collector *collector, Cohort *cohort, EpisodeList *lists) {
    int32_t ready = cohort_count(cohort, STAGE_READY);
    if (ready == 0)
        return;
    if (cohort->replica < 0)
        cohort->replica = pace_choose(&collector->pace, ready);
    if (collector->is_held[cohort->replica])
        return;
    pace_give(&collector->pace, cohort->replica, ready, crew_now(collector->crew));
    for (int32_t i = 0; i < cohort->count; i++) {
        if (cohort->stages[i] == STAGE_READY) {
            PUSH(&lists[cohort->replica], cohort->episodes[i]);
            cohort->stages[i] = STAGE_SAMPLING;
        }
    }
}

static void send_to_replica(Collector *collector, int32_t replica, EpisodeList list) {
    Crew *crew = collector->crew;
    Message request = {collector->channel == CHANNEL_EVAL ? MESSAGE_EVALUATE : MESSAGE_SAMPLE,
                       collector->channel,
                       .role = collector->role,
                       .step = collector->quota.version,
                       .episodes = list.items,
                       .count = (int32_t)list.count};
    for (int32_t shard = 0; shard < mesh_shards(crew->placement->pools[collector->role].mesh); shard++)
        crew_post(crew, crew_shard(crew, collector->role, replica, shard), &request,
                  shard == 0 ? request.count : 0);
}

// One message for each replica, so that all of its share begins in one batch.
static void dispatch(Collector *collector, Cohort **cohorts, size_t count) {
    EpisodeList *lists = NEW(EpisodeList, collector->pace.count);
    for (size_t i = 0; i < count; i++)
        list_ready(collector, cohorts[i], lists);
    for (int32_t replica = 0; replica < collector->pace.count; replica++) {
        if (lists[replica].count > 0)
            send_to_replica(collector, replica, lists[replica]);
        free(lists[replica].items);
    }
    free(lists);
}

static void admit(Collector *collector) {
    for (; collector->kept < collector->quota.prompts + collector->quota.ahead; collector->kept++) {
        int64_t position = collector->position + (int64_t)collector->cohorts.count;
        Cohort *cohort = cohort_create(collector->source, position, collector->group);
        cohort->tag = position * CHANNELS + collector->channel;
        if (imitation_applies(collector->source))
            imitation_fill(cohort, collector->quota.version);
        turns_begin(&collector->turns, cohort);
        PUSH(&collector->cohorts, cohort);
    }
}

// Whether a cohort is dropped depends on its rewards and its place alone, so the first cohorts that
// are kept are the same in whatever order they finish.
static void settle(Collector *collector, Cohort *cohort) {
    cohort->is_settled = true;
    if (cohort->position - collector->position >= collector->quota.droppable ||
        !dynamic_sampling_drops(cohort))
        return;
    cohort->is_dropped = true;
    collector->kept--;
    size_t before = collector->cohorts.count;
    admit(collector);
    dispatch(collector, collector->cohorts.items + before, collector->cohorts.count - before);
}

// After anything has happened to a cohort.
static void advance(Collector *collector, Cohort *cohort) {
    if (cohort_count(cohort, STAGE_READY) > 0)
        dispatch(collector, &cohort, 1);
    else if (!cohort->is_settled && cohort_count(cohort, STAGE_DONE) == cohort->count)
        settle(collector, cohort);
}

static Cohort *cohort_at(const Collector *collector, int64_t position) {
    int64_t index = position - collector->position;
    REQUIRE(index >= 0 && index < (int64_t)collector->cohorts.count);
    return collector->cohorts.items[index];
}

// The replica that may have keys of the cohort's episodes, or -1.
static int32_t keeper_of(const Collector *collector, const Cohort *cohort) {
    return cohort->replica >= 0 && !collector->is_held[cohort->replica] ? cohort->replica : -1;
}

// The cohort that a message from environments is about, or NULL if it is another collector's.
static Cohort *cohort_of(const Collector *collector, const Message *message) {
    return message->tag % CHANNELS == collector->channel ? cohort_at(collector, message->tag / CHANNELS)
                                                         : NULL;
}

static bool hear_sample(void *context, Message *message) {
    Collector *collector = context;
    if (message->tag != collector->channel)
        return false;
    Episode sampled = *message->episodes;
    Cohort *cohort = cohort_at(collector, sampled.group);
    int32_t index = (int32_t)(sampled.id % cohort->count);
    REQUIRE(cohort->stages[index] == STAGE_SAMPLING);
    *message->episodes = cohort->episodes[index]; // to be freed with the message
    cohort->episodes[index] = sampled;
    pace_return(&collector->pace, cohort->replica,
                sampled.completion_length - message->episodes->completion_length, crew_now(collector->crew));
    collector->preemptions += message->preemptions;
    turns_take_sample(&collector->turns, cohort, index, keeper_of(collector, cohort), message);
    advance(collector, cohort);
    return true;
}

static bool hear_result(void *context, Message *message) {
    Collector *collector = context;
    Cohort *cohort = cohort_of(collector, message);
    if (!cohort)
        return false;
    if (!turns_take_result(&collector->turns, cohort, keeper_of(collector, cohort), message))
        rewarding_take(cohort, collector->crew, message);
    advance(collector, cohort);
    return true;
}

static bool hear_progress(void *context, Message *message) {
    Collector *collector = context;
    const Cohort *cohort = cohort_of(collector, message);
    if (cohort)
        turns_take_progress(&collector->turns, cohort, keeper_of(collector, cohort), message);
    return cohort != NULL;
}

static void hold_all(Collector *collector, bool is_held) {
    for (int32_t replica = 0; replica < collector->pace.count; replica++)
        collector->is_held[replica] = is_held;
}

void collector_forget_replicas(Collector *collector) {
    int32_t replicas = crew_replicas(collector->crew, collector->role);
    pace_free(&collector->pace);
    collector->pace = pace_create(replicas);
    collector->is_held = memory_resize(collector->is_held, (size_t)replicas, sizeof(bool));
    hold_all(collector, true);
    for (size_t i = 0; i < collector->cohorts.count; i++)
        collector->cohorts.items[i]->replica = -1;
}

void collector_open(Collector *collector, Crew *crew, const Prompts *source, Channel channel, int32_t group) {
    *collector =
        (Collector){crew, source, channel, group, channel == CHANNEL_GATE ? ROLE_TEACHER : ROLE_ROLLOUT};
    collector->turns = turns_create(crew, source, channel, collector->role);
    collector_forget_replicas(collector);
    crew_listen(crew, (Listener){MESSAGE_TOOL_PROGRESS, hear_progress, collector});
    crew_listen(crew, (Listener){MESSAGE_SAMPLED, hear_sample, collector});
    crew_listen(crew, (Listener){MESSAGE_RESULT, hear_result, collector});
}

static bool environments_owe(const Crew *crew) {
    for (int32_t rank = 0; rank < crew->ranks; rank++)
        if (crew->environments[rank].owed > 0)
            return true;
    return false;
}

void collector_close(Collector *collector) {
    collector_recall(collector);
    while (environments_owe(collector->crew))
        crew_pump(collector->crew);
    for (size_t i = 0; i < collector->cohorts.count; i++)
        cohort_free(collector->cohorts.items[i]);
    free(collector->cohorts.items);
    free(collector->is_held);
    turns_free(&collector->turns);
    pace_free(&collector->pace);
}

// Waits for the first `prompts` cohorts that are kept, and returns how many come up to the last of them.
static size_t await_cohorts(Collector *collector, int32_t prompts) {
    size_t end = 0;
    for (int32_t kept = 0; kept < prompts; end++) {
        while (!collector->cohorts.items[end]->is_settled)
            crew_pump(collector->crew);
        kept += !collector->cohorts.items[end]->is_dropped;
    }
    return end;
}

static Collection take_cohorts(Collector *collector, size_t count) {
    Collection collection = collection_create(collector->source, collector->quota.prompts, collector->group);
    Cohort **cohorts = collector->cohorts.items;
    for (size_t i = 0; i < count; i++)
        (cohorts[i]->is_dropped ? collection_drop : collection_add)(&collection, cohorts[i]);
    collector->cohorts.count -= count;
    memmove(cohorts, cohorts + count, collector->cohorts.count * sizeof(Cohort *));
    collector->position += (int64_t)count;
    collector->kept -= collector->quota.prompts;
    collector->quota.prompts = 0; // so that only those ahead are replaced if they are dropped
    collection.preemptions = collector->preemptions;
    collector->preemptions = 0;
    return collection;
}

// A recalled cohort has no keys left anywhere, so any replica may go on with it.
static void begin_work(Collector *collector) {
    hold_all(collector, false);
    admit(collector);
    for (size_t i = 0; i < collector->cohorts.count; i++)
        if (cohort_count(collector->cohorts.items[i], STAGE_SAMPLING) == 0)
            collector->cohorts.items[i]->replica = -1;
    dispatch(collector, collector->cohorts.items, collector->cohorts.count);
}

static bool is_sampled(const Cohort *cohort) {
    return cohort_count(cohort, STAGE_JUDGING) + cohort_count(cohort, STAGE_DONE) == cohort->count;
}

// Rewards are awaited where they decide which cohorts stay, or where samplers have other work meanwhile.
Episode **collector_sample(Collector *collector, Quota quota) {
    collector->quota = quota;
    begin_work(collector);
    size_t count = quota.droppable > 0 || quota.ahead > 0 ? await_cohorts(collector, quota.prompts)
                                                          : (size_t)quota.prompts;
    Episode **episodes = NEW(Episode *, (size_t)quota.prompts * (size_t)collector->group), **next = episodes;
    for (size_t i = 0; i < count; i++) {
        Cohort *cohort = collector->cohorts.items[i];
        while (!is_sampled(cohort))
            crew_pump(collector->crew);
        for (int32_t j = 0; !cohort->is_dropped && j < cohort->count; j++)
            *next++ = &cohort->episodes[j];
    }
    pace_learn(&collector->pace, crew_now(collector->crew));
    return episodes;
}

Collection collector_finish(Collector *collector) {
    return take_cohorts(collector, await_cohorts(collector, collector->quota.prompts));
}

Collection collector_collect(Collector *collector, Quota quota) {
    free(collector_sample(collector, quota));
    return collector_finish(collector);
}

static bool has_another_role(const Collector *collector, int32_t replica) {
    const Crew *crew = collector->crew;
    const Pool *pools = crew->placement->pools;
    for (int32_t shard = 0; shard < mesh_shards(pools[collector->role].mesh); shard++)
        for (Role role = 0; role < ROLE_COUNT; role++)
            if (role != collector->role &&
                pool_member(&pools[role], crew_shard(crew, collector->role, replica, shard).rank) >= 0)
                return true;
    return false;
}

static void recall(Collector *collector, bool only_shared) {
    Crew *crew = collector->crew;
    bool is_sampling = false;
    for (size_t i = 0; i < collector->cohorts.count; i++)
        is_sampling |= !is_sampled(collector->cohorts.items[i]);
    for (int32_t replica = 0; replica < collector->pace.count; replica++) {
        if (collector->is_held[replica] || (only_shared && !has_another_role(collector, replica)))
            continue;
        collector->is_held[replica] = true;
        if (is_sampling)
            crew_ask_replica(crew, collector->role, replica, &(Message){MESSAGE_RECALL});
    }
    for (Message answer; crew_next(crew, &answer);)
        message_free(&answer);
}

void collector_recall_shared(Collector *collector) {
    recall(collector, true);
}

void collector_recall(Collector *collector) {
    recall(collector, false);
}
