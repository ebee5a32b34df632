// Properties of plans for random scenarios, checked element by element.
#include "base/integers.h"
#include "reshard/schedule.h"
#include "tests/reshard/scenario.h"
#include "tests/support/suite.h"

enum { SEEDS = 400 };

// Costs nothing when it holds, unlike ck_assert_msg.
#define EXPECT(condition) ((condition) ? (void)0 : (void)ck_abort_msg("seed %d: %s", seed, #condition))

static int seed;

static void for_each_scenario(void (*check)(const Scenario *scenario)) {
    for (seed = 0; seed < SEEDS; seed++) {
        Scenario *scenario = scenario_create((uint64_t)seed);
        check(scenario);
        scenario_free(scenario);
    }
}

typedef uint32_t DeviceSet;

static DeviceSet only(int32_t device) {
    return 1U << device;
}

static DeviceSet host_of(const Scenario *s, int32_t device) {
    DeviceSet host = 0;
    for (int32_t other = 0; other < s->topology.devices; other++)
        host |= s->hosts[other] == s->hosts[device] ? only(other) : 0;
    return host;
}

// The logical index of a box's element.
static int64_t element(const Param *param, Box box, int64_t at) {
    return param->first + (box.row + at / box.cols) * param->cols + box.col + at % box.cols;
}

// For each element of the model, the devices that the layout gives it to.
static DeviceSet *holders_in(const ParamTable *table, Placed placed) {
    DeviceSet *sets = NEW(DeviceSet, table->elements);
    for (int32_t i = 0; i < table->count; i++)
        for (int32_t member = 0; member < mesh_members(placed.mesh); member++) {
            Box box = mesh_box(placed.mesh, member, &table->params[i]);
            for (int64_t at = 0; at < box_size(box); at++)
                sets[element(&table->params[i], box, at)] |= only(placed.devices[member]);
        }
    return sets;
}

// The model's elements while a plan is played through.
typedef struct {
    const Scenario *scenario;
    DeviceSet *held, *written; // [elements]
    DeviceSet *entered;        // [elements] all devices of the hosts that it has come into
    int32_t *arrivals;         // [elements, MAX_DEVICES] the round
} Playback;

static void play_move(Playback *play, const Param *param, const Move *move) {
    DeviceSet host = host_of(play->scenario, move->receiver);
    for (int64_t at = 0; at < box_size(move->box); at++) {
        int64_t e = element(param, move->box, at);
        int32_t *arrivals = &play->arrivals[e * MAX_DEVICES];
        EXPECT((move->relayed ? play->written[e] : play->held[e]) & only(move->sender));
        EXPECT(!move->relayed || arrivals[move->sender] + RELAY_ROUNDS <= move->round);
        EXPECT(!(play->written[e] & only(move->receiver)));
        EXPECT(move->sender == move->receiver || !(play->held[e] & only(move->receiver)));
        if (!(host & only(move->sender))) {
            EXPECT(!((play->held[e] | play->entered[e]) & host));
            play->entered[e] |= host;
        }
        play->written[e] |= only(move->receiver);
        arrivals[move->receiver] = move->round;
    }
}

static void play_moves(Playback *play, const Stage *stage, const Moves *moves) {
    for (int32_t block = 0; block < stage->blocks; block++)
        for (size_t i = 0; i < moves->count; i++)
            play_move(play, &play->scenario->table.params[stage_param(stage, block, &moves->items[i])],
                      &moves->items[i]);
}

static void check_moves(const Scenario *s) {
    int64_t elements = s->table.elements, lacking = 0, width = (int64_t)dtype_size(s->to.dtype);
    Playback play = {s, holders_in(&s->table, s->from), NEW(DeviceSet, elements), NEW(DeviceSet, elements),
                     NEW(int32_t, MAX_DEVICES * elements)};
    for (size_t i = 0; i < s->plan->stages.count; i++) {
        const Stage *stage = &s->plan->stages.items[i];
        play_moves(&play, stage, &stage->kept);
        for (size_t round = 0; round < stage->rounds.count; round++)
            play_moves(&play, stage, &stage->rounds.items[round]);
    }
    DeviceSet *wanted = holders_in(&s->table, s->to);
    for (int64_t e = 0; e < elements; e++) {
        EXPECT(play.written[e] == wanted[e]);
        lacking += __builtin_popcount(wanted[e] & ~play.held[e]);
    }
    PlanTotals totals = plan_totals(s->plan);
    EXPECT(totals.sent_bytes == lacking * width && totals.least_bytes == totals.sent_bytes);
    free(wanted);
    free(play.held);
    free(play.written);
    free(play.entered);
    free(play.arrivals);
}

START_TEST(each_lacking_byte_arrives_once_and_enters_a_host_once) {
    for_each_scenario(check_moves);
}
END_TEST

// Adds one element's sends to `forced`, each under the set of all devices that could make it. A host's
// first copy comes from a holder, who is on that host if any is; the others from within the host.
static void force_sends(int64_t *forced, const DeviceSet *hosts, DeviceSet held, DeviceSet lacking) {
    while (lacking) {
        DeviceSet host = hosts[__builtin_ctz(lacking)];
        forced[held & host ? held & host : held]++;
        forced[(held | lacking) & host] += __builtin_popcount(lacking & host) - 1;
        lacking &= ~host;
    }
}

// Some device of a set sends at least its even part of what only that set can send. By the max-flow
// min-cut theorem the largest such part is the optimum, for plans that may cut elements up at will.
static double least_possible_busiest(const Scenario *s) {
    DeviceSet *held = holders_in(&s->table, s->from), *wanted = holders_in(&s->table, s->to);
    DeviceSet hosts[MAX_DEVICES] = {0}, sets = only(s->topology.devices);
    int64_t *forced = NEW(int64_t, sets);
    for (int32_t device = 0; device < s->topology.devices; device++)
        hosts[device] = host_of(s, device);
    for (int64_t e = 0; e < s->table.elements; e++)
        force_sends(forced, hosts, held[e], wanted[e] & ~held[e]);
    for (int32_t device = 0; device < s->topology.devices; device++) // sums over subsets
        for (DeviceSet set = 0; set < sets; set++)
            forced[set] += set & only(device) ? forced[set ^ only(device)] : 0;
    double bound = 0;
    for (DeviceSet set = 1; set < sets; set++)
        bound = LARGER(bound, (double)forced[set] / __builtin_popcount(set));
    free(forced);
    free(held);
    free(wanted);
    return bound * (double)dtype_size(s->to.dtype);
}

static void check_balance(const Scenario *s) {
    int64_t loads[MAX_DEVICES] = {0}, busiest = 0;
    for (size_t i = 0; i < s->plan->stages.count; i++) {
        const Stage *stage = &s->plan->stages.items[i];
        for (size_t round = 0; round < stage->rounds.count; round++)
            for (size_t j = 0; j < stage->rounds.items[round].count; j++) {
                const Move *move = &stage->rounds.items[round].items[j];
                loads[move->sender] += (int64_t)move_bytes(s->plan, move) * stage->blocks;
                busiest = LARGER(busiest, loads[move->sender]);
            }
    }
    double bound = least_possible_busiest(s);
    ck_assert_msg(bound <= (double)busiest && (double)busiest <= 1.1 * bound, "seed %d: %g against %g", seed,
                  (double)busiest, bound);
}

START_TEST(the_busiest_sender_is_within_a_tenth_of_the_optimum) {
    for_each_scenario(check_balance);
}
END_TEST

static void check_round(const Scenario *s, const Moves *round) {
    size_t out[MAX_DEVICES] = {0}, in[MAX_DEVICES] = {0};
    for (size_t i = 0; i < round->count; i++) {
        const Move *move = &round->items[i];
        size_t bytes = ROUND_UP(move_bytes(s->plan, move), MOVE_ALIGNMENT);
        out[move->sender] += bytes;
        in[move->receiver] += bytes;
        EXPECT(bytes > 0 && out[move->sender] <= s->bucket_bytes && in[move->receiver] <= s->bucket_bytes);
    }
}

static void check_buckets(const Scenario *s) {
    for (size_t i = 0; i < s->plan->stages.count; i++)
        for (size_t round = 0; round < s->plan->stages.items[i].rounds.count; round++)
            check_round(s, &s->plan->stages.items[i].rounds.items[round]);
}

START_TEST(each_round_fits_the_buckets) {
    for_each_scenario(check_buckets);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("plan");
    tcase_add_test(tests, each_lacking_byte_arrives_once_and_enters_a_host_once);
    tcase_add_test(tests, the_busiest_sender_is_within_a_tenth_of_the_optimum);
    tcase_add_test(tests, each_round_fits_the_buckets);
    return suite_run("reshard", tests);
}
