#include "tests/simulator/services.h"

#include "reshard/checkpoint/manifest.h"

#include <string.h>

static const Message *request_of(const SimRank *rank) {
    return &rank->requests.items[0];
}

static void answer(const SimRank *rank, Message message) {
    message.kind = MESSAGE_DONE;
    message.tag = request_of(rank)->tag;
    message.item = request_of(rank)->item;
    message_send(rank->link, controller_address, &message);
}

static void answer_all(const Fleet *fleet, RankSet ranks, Message message) {
    FOR_RANKS (rank, fleet, ranks)
        answer(rank, message);
}

static bool is_first_shard(const SimRank *rank) {
    const Pool *pool = &rank->fleet->placement.pools[request_of(rank)->role];
    return pool_member(pool, rank->number) % mesh_shards(pool->mesh) == 0;
}

static int32_t waves_of(const Message *request) {
    return request->kind == MESSAGE_TRAIN ? request->train.waves : request->forward.waves;
}

// All who pass together must do so equally often, and often enough for each micro-batch's slices. Those who
// share one must have been sent the same.
static void check_passes(Fleet *fleet, RankSet ranks) {
    Coverage *coverage = &fleet->ledger->coverage;
    const Message *first = request_of(&fleet->ranks[first_rank(ranks)]);
    int32_t shards = mesh_shards(fleet->placement.pools[first->role].mesh);
    FOR_RANKS (rank, fleet, ranks) {
        RankSet sharers = fleet_sharers(rank);
        const Message *own = request_of(rank), *shared = request_of(&fleet->ranks[first_rank(sharers)]);
        REQUIRE(fleet_sharers(&fleet->ranks[first_rank(sharers)]) == sharers && own->count == shared->count);
        for (int32_t i = 0; i < own->count; i++)
            REQUIRE(own->episodes[i].id == shared->episodes[i].id);
        int64_t rows = packed_rows(own->episodes, own->count), members = __builtin_popcount(sharers) / shards;
        REQUIRE(waves_of(own) == waves_of(first) && waves_of(own) > 0 &&
                rows <= waves_of(own) * members * fleet->micro_tokens);
        coverage->sliced_passes += rows > fleet->micro_tokens;
        coverage->team_passes += members > 1;
        coverage->team_rounds += members > 1 && sharers != ranks;
        coverage->idle_rounds += rows == 0;
    }
    coverage->widest_passes += shards == MOST_RANKS;
}

static void score(const SimRank *rank) {
    const Message *request = request_of(rank);
    VECTOR(float) scores = {0};
    for (int32_t i = 0; is_first_shard(rank) && i < request->count; i++)
        for (int32_t token = 0; token < request->episodes[i].completion_length; token++)
            PUSH(&scores, ledger_score(&request->episodes[i], token));
    answer(rank, (Message){.payload = {scores.items, scores.count * sizeof(float)}});
    free(scores.items);
}

// The sum is the same in any order, as the real one is.
static void train(Fleet *fleet, RankSet ranks) {
    FOR_RANKS (rank, fleet, ranks) {
        const Message *request = request_of(rank);
        REQUIRE(request->train.version == fleet->version);
        LossTotals totals = {0};
        for (const Episode *episode = request->episodes; episode < request->episodes + request->count;
             episode++) {
            totals.tokens += episode_sampled_length(episode);
            if (request->role != ROLE_TRAINER || rank->number != first_rank(fleet_sharers(rank)))
                continue;
            fleet->gradient += ledger_train(fleet->ledger, fleet->job, episode, fleet->version);
            fleet->ledger->trained[episode->id].is_in_gradient = true;
        }
        answer(rank, (Message){.trained = totals});
    }
}

// The model has one tensor, whose range goes into the weights as it would by rounding. A sampler on a
// trainer's rank may share its memory, and so has no weights of any version until the next sync.
static void update(Fleet *fleet, RankSet ranks, const Message *request) {
    Exponents ranges = exponents_copy(request->payload.data, request->payload.size);
    uint64_t gradient =
        request->role == ROLE_TRAINER ? random_at(fleet->gradient, (uint64_t)range_at(ranges, 0)) : 0;
    int16_t level = (int16_t)(gradient % 8);
    bool overflows = request->update.attempt == ATTEMPT_FIRST && gradient % 7 == 1;
    GradientReport report = {1, overflows || request->update.attempt == ATTEMPT_PROBE};
    fleet->ledger->coverage.repeated_updates += overflows;
    if (request->role == ROLE_TRAINER) {
        for (int32_t id = 0; id < MOST_EPISODES; id++) {
            fleet->ledger->trained[id].times -=
                report.must_repeat && fleet->ledger->trained[id].is_in_gradient;
            fleet->ledger->trained[id].is_in_gradient = false;
        }
        fleet->weights = report.must_repeat ? fleet->weights : random_at(fleet->weights, gradient);
        fleet->gradient = 0;
        FOR_RANKS (rank, fleet, ranks)
            rank->sampler_version = -1;
    }
    FOR_RANKS (rank, fleet, ranks)
        answer(rank, (Message){.updated = report,
                               .payload = {&level, rank->number == first_rank(ranks) ? sizeof level : 0}});
    free(ranges.items);
}

static void sync_samplers(Fleet *fleet, RankSet ranks) {
    fleet->ledger->weights[++fleet->version] = fleet->weights;
    FOR_RANKS (rank, fleet, ranks)
        rank->sampler_version = fleet->version;
    answer_all(fleet, ranks, (Message){.synced = {fleet->weights}});
}

static void report_saved(const SimRank *rank, Message report, bool fails, const PartRecords *records) {
    json_t *parts = parts_to_json(records);
    char *text = json_dumps(parts, 0);
    report.payload = (Bytes){text, strlen(text)};
    static const Error full = {"the disk is full"};
    if (fails)
        message_fail(&report, &full);
    network_send_after(rank->writer, dice_seconds(&rank->fleet->dice, 0.2), controller_address, &report);
    free(text);
    json_decref(parts);
}

void services_assemble(void *context) {
    SimRank *rank = context;
    Message order;
    REQUIRE(network_take(rank->writer, &order) && order.kind == MESSAGE_ASSEMBLE && rank->assembling >= 0);
    REQUIRE(order.assemble.is_cancelled == rank->fleet->share_failed);
    report_saved(rank, (Message){MESSAGE_SAVED, .saved = {rank->assembling}}, rank->fails_to_assemble,
                 &(PartRecords){0});
    rank->assembling = -1;
    message_free(&order);
}

// The first rank's record holds the whole model. No two saves in a row fail, which would end the job.
static void save(Fleet *fleet, RankSet ranks, const Message *request) {
    REQUIRE(request->save.step == fleet->version);
    Coverage *coverage = &fleet->ledger->coverage;
    bool fails = !fleet->is_calm && ++coverage->saves % 2 && request->save.step < fleet->job->steps &&
                 dice_chance(&fleet->dice, 0.2);
    coverage->failed_saves += fails;
    bool is_shared = ranks & (ranks - 1);
    fleet->share_failed = fails && (!is_shared || dice_chance(&fleet->dice, 0.5));
    FOR_RANKS (rank, fleet, ranks) {
        bool is_first = rank->number == first_rank(ranks), fails_now = is_first && fleet->share_failed;
        REQUIRE(rank->assembling < 0);
        rank->assembling = is_shared && !fails_now ? request->save.step : -1;
        rank->fails_to_assemble = is_first && fails;
        PartRecord record = {PART_POLICY, fleet->version, {is_first ? fleet->weights : 0}};
        answer(rank, (Message){0});
        report_saved(rank, (Message){MESSAGE_SAVED, .saved = {request->save.step, rank->assembling >= 0}},
                     fails_now, &(PartRecords){&record, 1});
    }
}

static void rescale(Fleet *fleet, RankSet ranks, const Message *request) {
    static const Error refusal = {"it does not fit"};
    if (!fleet->is_calm && dice_chance(&fleet->dice, 0.1)) {
        fleet->ledger->coverage.refusals++;
        Message reply = {0};
        message_fail(&reply, &refusal);
        answer_all(fleet, ranks, reply);
        return;
    }
    answer_all(fleet, ranks, (Message){0});
    if (request->rescale.is_dry_run)
        return;
    fleet->ledger->coverage.moves++;
    Mesh before = fleet->placement.pools[ROLE_TRAINER].mesh;
    placement_free(&fleet->placement);
    fleet->placement = placement_unpack(request->payload.data, request->payload.size);
    Mesh after = fleet->placement.pools[ROLE_TRAINER].mesh;
    fleet->ledger->coverage.cp_moves += mesh_cp(before) != mesh_cp(after);
    fleet->ledger->coverage.sharding_moves += before.partitioned != after.partitioned;
    FOR_RANKS (rank, fleet, ranks)
        rank->sampler_version = fleet->version;
}

void services_serve(Fleet *fleet, RankSet ranks) {
    SimRank *first = &fleet->ranks[first_rank(ranks)];
    const Message *request = request_of(first);
    switch (request->kind) {
    case MESSAGE_FORWARD:
        check_passes(fleet, ranks);
        FOR_RANKS (rank, fleet, ranks)
            score(rank);
        break;
    case MESSAGE_TRAIN:
        check_passes(fleet, ranks);
        train(fleet, ranks);
        break;
    case MESSAGE_UPDATE:
        update(fleet, ranks, request);
        break;
    case MESSAGE_SYNC:
        sync_samplers(fleet, ranks);
        break;
    case MESSAGE_SAVE:
        save(fleet, ranks, request);
        break;
    case MESSAGE_RESCALE:
        rescale(fleet, ranks, request);
        break;
    case MESSAGE_QUIT:
        first->quit_status = request->quit.exit_status;
        break;
    case MESSAGE_PARK:
        break;
    default:
        answer_all(fleet, ranks, (Message){0});
    }
}
