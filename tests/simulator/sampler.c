#include "tests/simulator/sampler.h"

#include "rollout/paged_cache.h"
#include "rollout/scheduler.h"

struct SimSampler {
    Fleet *fleet;
    RankSet ranks;
    Scheduler scheduler;
    VECTOR(Message) deliveries;
    bool is_computing, is_recalled;
};

static SimRank *leader(const SimSampler *sampler) {
    return &sampler->fleet->ranks[first_rank(sampler->ranks)];
}

static void send_sampled(SimSampler *sampler, Episode *episode) {
    Scheduler *scheduler = &sampler->scheduler;
    Coverage *coverage = &sampler->fleet->ledger->coverage;
    coverage->preemptions += scheduler->preemptions;
    coverage->restored_keys += scheduler->resumed.restored;
    coverage->recalled_episodes += episode->ending == ENDING_NONE;
    message_send(leader(sampler)->link, controller_address,
                 &(Message){MESSAGE_SAMPLED, sampler->deliveries.items[0].tag,
                            .sampled = {scheduler->preemptions, scheduler->resumed}, .episodes = episode,
                            .count = 1});
    scheduler->preemptions = 0;
    scheduler->resumed = (ParkingCounts){0};
}

static void take_note(Scheduler *scheduler, ParkingNote note) {
    if (note.seconds == PARKED_FOR_GOOD)
        scheduler_release(scheduler, note.id);
    else
        scheduler_expect(scheduler, note.id, note.now, note.seconds);
}

// A real sampler can take no other request.
static void take_request(SimSampler *sampler) {
    Message request = fleet_take(sampler->fleet, sampler->ranks);
    const Message *first = sampler->deliveries.count > 0 ? sampler->deliveries.items : &request;
    sampler->is_recalled = request.kind == MESSAGE_RECALL;
    REQUIRE(sampler->is_recalled || request.tag == first->tag);
    if (request.kind == MESSAGE_PARK)
        take_note(&sampler->scheduler, request.park);
    if (sampler->is_recalled || request.kind == MESSAGE_PARK) {
        message_free(&request);
        return;
    }
    REQUIRE(request.kind == first->kind);
    FOR_RANKS (rank, sampler->fleet, sampler->ranks)
        REQUIRE(rank->sampler_version == request.sample.version);
    scheduler_add(&sampler->scheduler, request.episodes, request.count);
    PUSH(&sampler->deliveries, request);
}

static bool is_over(const SimSampler *sampler) {
    return sampler->is_recalled || sampler->scheduler.samples.count + sampler->scheduler.parked.count == 0;
}

// Freeing the scheduler checks that every page has come back.
static void end(SimSampler *sampler) {
    Fleet *fleet = sampler->fleet;
    RankSet ranks = sampler->ranks;
    for (size_t i = 0; i < sampler->scheduler.samples.count; i++)
        send_sampled(sampler, sampler->scheduler.samples.items[i].episode);
    if (sampler->is_recalled) {
        scheduler_drop_all(&sampler->scheduler);
        FOR_RANKS (rank, fleet, ranks)
            message_send(rank->link, controller_address, &(Message){MESSAGE_DONE});
    }
    REQUIRE(sampler->scheduler.cache->saved_pages == 0);
    scheduler_free(&sampler->scheduler);
    for (size_t i = 0; i < sampler->deliveries.count; i++)
        message_free(&sampler->deliveries.items[i]);
    free(sampler->deliveries.items);
    free(sampler);
    fleet_release(fleet, ranks);
}

static void draw_tokens(void *context, Buffer *data) {
    (void)data;
    SimSampler *sampler = context;
    const Fleet *fleet = sampler->fleet;
    int32_t version = sampler->deliveries.items[0].sample.version;
    for (size_t i = 0; i < sampler->scheduler.draws.count; i++) {
        Episode *episode = sampler->scheduler.draws.items[i].episode;
        int32_t token = ledger_draw(fleet->ledger, episode, episode->completion_length, version);
        episode_append(episode, token, -1, version);
        bool is_cut = episode->completion_length >= fleet->job->rollout.max_new_tokens;
        episode->ending = token == TOKEN_END ? ENDING_EOS : is_cut ? ENDING_LENGTH : ENDING_NONE;
        if (episode->ending != ENDING_NONE)
            send_sampled(sampler, episode);
    }
    scheduler_retire(&sampler->scheduler);
    sampler->is_computing = false;
    sampler_wake(sampler);
}

void sampler_wake(SimSampler *sampler) {
    const double batch_seconds = 0.005;
    Fleet *fleet = sampler->fleet;
    if (sampler->is_computing)
        return;
    FOR_RANKS (rank, fleet, sampler->ranks) {
        if (rank->frozen_until > fleet->network.now)
            return;
    }
    while (!is_over(sampler) && fleet_agrees(fleet, sampler->ranks))
        take_request(sampler);
    if (is_over(sampler)) {
        end(sampler);
    } else if (scheduler_next(&sampler->scheduler)) {
        sampler->is_computing = true;
        network_after(&fleet->network, fleet_work(fleet, sampler->ranks, batch_seconds), draw_tokens, sampler,
                      NULL);
    }
}

static void *stash_nothing(void *context, const int32_t *pages, int32_t count) {
    (void)context, (void)pages;
    return NEW(char, count);
}

static void load_nothing(void *context, const int32_t *pages, int32_t count, const void *stash) {
    (void)context, (void)pages, (void)count, (void)stash;
}

// Pages are few, so that samples are pre-empted and parked ones evicted.
static Scheduler scheduler_for(Fleet *fleet) {
    enum { LENGTH = 64 };
    Dice *dice = &fleet->dice;
    SchedulerLimits limits = {dice_between(dice, 1, 16), dice_between(dice, 4, 64),
                              scheduler_least_pages(LENGTH) + dice_between(dice, 0, 16), LENGTH,
                              job_has_turns(fleet->job)};
    return scheduler_create(limits, paged_cache_open(limits.pages, (PageMover){stash_nothing, load_nothing}),
                            (Parking){fleet->job->rollout.waiting_kv, dice_between(dice, 0, 16)});
}

void sampler_begin(Fleet *fleet, RankSet ranks) {
    SimSampler *sampler = NEW(SimSampler, 1);
    *sampler = (SimSampler){fleet, ranks, scheduler_for(fleet)};
    FOR_RANKS (rank, fleet, ranks)
        rank->sampler = sampler;
    take_request(sampler);
    sampler_wake(sampler);
}
