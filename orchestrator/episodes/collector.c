#include "orchestrator/episodes/collector.h"

#include "orchestrator/episodes/dynamic_sampling.h"
#include "orchestrator/episodes/rewarding.h"
#include "orchestrator/episodes/sft.h"

#include <string.h>

typedef VECTOR(Episode) EpisodeList;

// Adds the group's ready episodes to its replica's list. It stays with one replica, which has its prompt.
static void list_ready(Collector *collector, PromptGroup *group, EpisodeList *lists) {
    int32_t ready = prompt_group_count(group, STAGE_READY);
    if (ready == 0)
        return;
    if (group->replica < 0)
        group->replica = balancer_choose(&collector->balancer, ready);
    if (collector->is_held[group->replica])
        return;
    balancer_give(&collector->balancer, group->replica, ready, workers_now(collector->workers));
    for (int32_t i = 0; i < group->count; i++) {
        if (group->stages[i] == STAGE_READY) {
            PUSH(&lists[group->replica], group->episodes[i]);
            group->stages[i] = STAGE_SAMPLING;
        }
    }
}

static void send_to_replica(Collector *collector, int32_t replica, EpisodeList list) {
    Message message = {
        MESSAGE_SAMPLE,          collector->channel,
        .role = collector->role, .sample = {collector->request.version, collector->channel == CHANNEL_EVAL},
        .episodes = list.items,  .count = (int32_t)list.count};
    workers_post_replica(collector->workers, replica, &message, message.count);
}

// One message for each replica, so that all of its share begins in one batch.
static void dispatch(Collector *collector, PromptGroup **groups, size_t count) {
    EpisodeList *lists = NEW(EpisodeList, collector->balancer.count);
    for (size_t i = 0; i < count; i++)
        list_ready(collector, groups[i], lists);
    for (int32_t replica = 0; replica < collector->balancer.count; replica++) {
        if (lists[replica].count > 0)
            send_to_replica(collector, replica, lists[replica]);
        free(lists[replica].items);
    }
    free(lists);
}

// Only training takes its prompts one after the other from wherever it begins.
static Prompt next_prompt(Collector *collector, int64_t position) {
    if (collector->channel != CHANNEL_TRAIN)
        return prompts_at(collector->source, position);
    if (!collector->prefetch)
        collector->prefetch = prefetch_start(collector->source, position, collector->request.prompts);
    return prefetch_next(collector->prefetch);
}

static void admit(Collector *collector) {
    for (; collector->kept < collector->request.prompts + collector->request.ahead; collector->kept++) {
        int64_t position = collector->position + (int64_t)collector->groups.count;
        PromptGroup *group = prompt_group_create(collector->source, position,
                                                 next_prompt(collector, position), collector->group);
        group->tag = position * CHANNELS + collector->channel;
        if (sft_applies(collector->source))
            sft_fill(group, collector->request.version);
        turns_begin(&collector->turns, group);
        PUSH(&collector->groups, group);
    }
}

// Whether a group is dropped depends on its rewards and its place alone, so the first groups that
// are kept are the same in whatever order they finish.
static void settle(Collector *collector, PromptGroup *group) {
    group->is_settled = true;
    if (group->position - collector->position >= collector->request.droppable ||
        !dynamic_sampling_drops(group))
        return;
    group->is_dropped = true;
    collector->kept--;
    size_t before = collector->groups.count;
    admit(collector);
    dispatch(collector, collector->groups.items + before, collector->groups.count - before);
}

// After anything has happened to a group.
static void advance(Collector *collector, PromptGroup *group) {
    if (prompt_group_count(group, STAGE_READY) > 0)
        dispatch(collector, &group, 1);
    else if (!group->is_settled && prompt_group_count(group, STAGE_DONE) == group->count)
        settle(collector, group);
}

static PromptGroup *prompt_group_at(const Collector *collector, int64_t position) {
    int64_t index = position - collector->position;
    REQUIRE(index >= 0 && index < (int64_t)collector->groups.count);
    return collector->groups.items[index];
}

// The replica that may have the KV of the group's episodes, or -1.
static int32_t keeper_of(const Collector *collector, const PromptGroup *group) {
    return group->replica >= 0 && !collector->is_held[group->replica] ? group->replica : -1;
}

// The group that a message from environments is about, or NULL if it is another collector's.
static PromptGroup *prompt_group_of(const Collector *collector, const Message *message) {
    return message->tag % CHANNELS == collector->channel ? prompt_group_at(collector, message->tag / CHANNELS)
                                                         : NULL;
}

static bool hear_sample(void *context, Message *message) {
    Collector *collector = context;
    if (message->tag != collector->channel)
        return false;
    Episode sampled = *message->episodes;
    PromptGroup *group = prompt_group_at(collector, sampled.group);
    int32_t index = (int32_t)(sampled.id % group->count);
    REQUIRE(group->stages[index] == STAGE_SAMPLING);
    *message->episodes = group->episodes[index]; // to be freed with the message
    group->episodes[index] = sampled;
    balancer_return(&collector->balancer, group->replica,
                    sampled.completion_length - message->episodes->completion_length,
                    workers_now(collector->workers));
    collector->preemptions += message->sampled.preemptions;
    turns_take_sample(&collector->turns, group, index, keeper_of(collector, group), message->sampled.resumed);
    advance(collector, group);
    return true;
}

static bool hear_result(void *context, Message *message) {
    Collector *collector = context;
    PromptGroup *group = prompt_group_of(collector, message);
    if (!group)
        return false;
    if (!turns_take_result(&collector->turns, group, keeper_of(collector, group), message))
        rewarding_take(group, collector->workers, message);
    advance(collector, group);
    return true;
}

static bool hear_progress(void *context, Message *message) {
    Collector *collector = context;
    const PromptGroup *group = prompt_group_of(collector, message);
    if (group)
        turns_take_progress(&collector->turns, group, keeper_of(collector, group), message);
    return group != NULL;
}

static void hold_all(Collector *collector, bool is_held) {
    for (int32_t replica = 0; replica < collector->balancer.count; replica++)
        collector->is_held[replica] = is_held;
}

void collector_follow_placement(Collector *collector) {
    if (collector->is_held && collector->rescales == collector->workers->rescales)
        return;
    collector->rescales = collector->workers->rescales;
    int32_t replicas = workers_replicas(collector->workers, collector->role);
    balancer_free(&collector->balancer);
    collector->balancer = balancer_create(replicas);
    collector->is_held = memory_resize(collector->is_held, (size_t)replicas, sizeof(bool));
    hold_all(collector, true);
    for (size_t i = 0; i < collector->groups.count; i++)
        collector->groups.items[i]->replica = -1;
}

void collector_open(Collector *collector, Workers *workers, const Prompts *source, Channel channel,
                    int32_t group) {
    *collector =
        (Collector){workers, source, channel, group, channel == CHANNEL_GATE ? ROLE_TEACHER : ROLE_ROLLOUT};
    collector->turns = turns_create(workers, source, channel, collector->role);
    collector_follow_placement(collector);
    workers_listen(workers, (Listener){MESSAGE_TOOL_PROGRESS, hear_progress, collector});
    workers_listen(workers, (Listener){MESSAGE_SAMPLED, hear_sample, collector});
    workers_listen(workers, (Listener){MESSAGE_RESULT, hear_result, collector});
}

static bool environments_owe(const Workers *workers) {
    for (int32_t rank = 0; rank < workers->ranks; rank++)
        if (workers->environments[rank].owed > 0)
            return true;
    return false;
}

void collector_close(Collector *collector) {
    collector_recall(collector);
    while (environments_owe(collector->workers))
        workers_pump(collector->workers);
    for (size_t i = 0; i < collector->groups.count; i++)
        prompt_group_free(collector->groups.items[i]);
    free(collector->groups.items);
    prefetch_stop(collector->prefetch);
    free(collector->is_held);
    turns_free(&collector->turns);
    balancer_free(&collector->balancer);
}

// Waits for the first `prompts` groups that are kept, and returns how many come up to the last of them.
static size_t await_groups(Collector *collector, int32_t prompts) {
    size_t end = 0;
    for (int32_t kept = 0; kept < prompts; end++) {
        while (!collector->groups.items[end]->is_settled)
            workers_pump(collector->workers);
        kept += !collector->groups.items[end]->is_dropped;
    }
    return end;
}

static EpisodeBatch take_groups(Collector *collector, size_t count) {
    EpisodeBatch batch =
        episode_batch_create(collector->source, collector->request.prompts, collector->group);
    PromptGroup **groups = collector->groups.items;
    for (size_t i = 0; i < count; i++)
        (groups[i]->is_dropped ? episode_batch_drop : episode_batch_add)(&batch, groups[i]);
    collector->groups.count -= count;
    memmove(groups, groups + count, collector->groups.count * sizeof(PromptGroup *));
    collector->position += (int64_t)count;
    collector->kept -= collector->request.prompts;
    collector->request.prompts = 0; // so that only those ahead are replaced if they are dropped
    batch.preemptions = collector->preemptions;
    collector->preemptions = 0;
    return batch;
}

// A recalled group has no KV left anywhere, so any replica may go on with it.
static void begin_work(Collector *collector) {
    collector_follow_placement(collector);
    hold_all(collector, false);
    admit(collector);
    for (size_t i = 0; i < collector->groups.count; i++)
        if (prompt_group_count(collector->groups.items[i], STAGE_SAMPLING) == 0)
            collector->groups.items[i]->replica = -1;
    dispatch(collector, collector->groups.items, collector->groups.count);
}

static bool is_sampled(const PromptGroup *group) {
    return prompt_group_count(group, STAGE_REWARDING) + prompt_group_count(group, STAGE_DONE) == group->count;
}

// Rewards are awaited where they decide which groups stay, or where samplers have other work meanwhile.
Episode **collector_sample(Collector *collector, BatchRequest request) {
    collector->request = request;
    begin_work(collector);
    size_t count = request.droppable > 0 || request.ahead > 0 ? await_groups(collector, request.prompts)
                                                              : (size_t)request.prompts;
    Episode **episodes = NEW(Episode *, (size_t)request.prompts * (size_t)collector->group),
            **next = episodes;
    for (size_t i = 0; i < count; i++) {
        PromptGroup *group = collector->groups.items[i];
        while (!is_sampled(group))
            workers_pump(collector->workers);
        for (int32_t j = 0; !group->is_dropped && j < group->count; j++)
            *next++ = &group->episodes[j];
    }
    balancer_learn(&collector->balancer, workers_now(collector->workers));
    return episodes;
}

EpisodeBatch collector_finish(Collector *collector) {
    return take_groups(collector, await_groups(collector, collector->request.prompts));
}

EpisodeBatch collector_collect(Collector *collector, BatchRequest request) {
    free(collector_sample(collector, request));
    return collector_finish(collector);
}

static bool has_another_role(const Collector *collector, int32_t replica) {
    const Workers *workers = collector->workers;
    const Pool *pools = workers->placement->pools;
    for (int32_t shard = 0; shard < mesh_shards(pools[collector->role].mesh); shard++)
        for (Role role = 0; role < ROLE_COUNT; role++)
            if (role != collector->role &&
                pool_member(&pools[role], workers_shard(workers, collector->role, replica, shard).rank) >= 0)
                return true;
    return false;
}

static void recall(Collector *collector, bool only_shared) {
    Workers *workers = collector->workers;
    bool is_sampling = false;
    for (size_t i = 0; i < collector->groups.count; i++)
        is_sampling |= !is_sampled(collector->groups.items[i]);
    for (int32_t replica = 0; replica < collector->balancer.count; replica++) {
        if (collector->is_held[replica] || (only_shared && !has_another_role(collector, replica)))
            continue;
        collector->is_held[replica] = true;
        if (is_sampling)
            workers_ask_replica(workers, replica, &(Message){MESSAGE_RECALL, .role = collector->role});
    }
    workers_wait(workers, NULL);
}

void collector_recall_shared(Collector *collector) {
    recall(collector, true);
}

void collector_recall(Collector *collector) {
    recall(collector, false);
}
