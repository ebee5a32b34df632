// The gradient's sums on replicas that are threads, on pretended hosts.
#include "base/random.h"
#include "tests/support/suite.h"
#include "tests/support/thread_group.h"
#include "trainer/gradient.h"

#include <math.h>
#include <string.h>

enum { MOST_REPLICAS = 64, RANGE = 4 };

// An embedding that takes several waves, two layers, a block with nothing to train, and a head. Some tensors
// have fewer rows than there are replicas.
enum { TENSORS = 7, BLOCKS = 5 };
static const int64_t SHAPES[TENSORS][2] = {{640, 9}, {128, 7}, {3, 1}, {128, 7}, {3, 1}, {5, 1}, {192, 3}};
static int32_t block_starts[BLOCKS + 1] = {0, 1, 3, 5, 5, 7};

typedef struct Update Update;
struct Update {
    int32_t replicas, passes;
    int32_t hosts[MOST_REPLICAS];
    bool in_rounds, overlaps;
    UpdateAttempt attempt;
    int16_t ranges[TENSORS];
    float (*term)(const Update *update, int32_t pass, int64_t index);
    const float *values; // for listed_term: one for each pass

    Param params[TENSORS];
    ParamTable table;
    int32_t *sums; // [elements]
    GradientReport reports[MOST_REPLICAS];
    int16_t levels[MOST_REPLICAS][TENSORS];
    int64_t sent[MOST_REPLICAS], sent_away[MOST_REPLICAS];
};

typedef struct {
    Group group, *threads;
    Update *update;
} Wire;

static void wire_start(Group *group, const Transfer *transfers, int32_t count) {
    Wire *wire = (Wire *)group;
    for (const Transfer *one = transfers; one < transfers + count; one++) {
        int64_t bytes = one->is_send ? (int64_t)one->bytes : 0;
        wire->update->sent[group->member] += bytes;
        if (group->hosts[one->peer] != group->hosts[group->member])
            wire->update->sent_away[group->member] += bytes;
    }
    wire->threads->ops->start(wire->threads, transfers, count);
}

static void wire_finish(Group *group) {
    ((Wire *)group)->threads->ops->finish(((Wire *)group)->threads);
}

static Wire wire_open(Group *threads, Update *update) {
    static const GroupOps ops = {wire_start, wire_finish};
    return (Wire){{&ops, threads->member, threads->size, update->hosts}, threads, update};
}

static Device *open_cpu(void) {
    Device *device = device_open((DeviceRequest){DEVICE_CPU, .threads = 1}, &(Error){0});
    REQUIRE(device);
    return device;
}

static void add_pass(Gradient *gradient, const Update *update, int32_t pass, bool is_last) {
    for (int32_t block = BLOCKS - 1; block >= 0; block--) {
        if (pass >= update->passes) {
            gradient_skip_block(gradient, block);
            continue;
        }
        for (int32_t i = block_starts[block]; i < block_starts[block + 1]; i++)
            for (int64_t at = 0; at < SHAPES[i][0] * SHAPES[i][1]; at++)
                ((float *)gradient->part.data[i])[at] =
                    update->term(update, pass, update->params[i].first + at);
        gradient_add_block(gradient, block, is_last);
    }
}

static void run_replica(Group *threads, void *context) {
    Update *update = context;
    int32_t member = threads->member, size = threads->size;
    Wire wire = wire_open(threads, update);
    Shards weights =
        shards_create(open_cpu(), &update->table, (Mesh){.tp = 1, .dp = size}, member, DTYPE_F32);
    Arena arena = {0};
    Gradient gradient = gradient_allocate(&weights, &wire.group, update->in_rounds, &arena);
    gradient_free(&gradient);
    arena = (Arena){memset(NEW(char, arena.used), 0xff, arena.used), .capacity = arena.used};
    gradient = gradient_allocate(&weights, &wire.group, update->in_rounds, &arena);

    gradient_begin(&gradient, (Exponents){update->ranges, TENSORS});
    for (int32_t pass = member; pass < ROUND_UP(update->passes, size); pass += size)
        add_pass(&gradient, update, pass, update->overlaps && pass + size >= update->passes);
    Exponents levels;
    update->reports[member] = gradient_end(&gradient, threads, update->attempt, &levels);
    memcpy(update->levels[member], levels.items, sizeof update->levels[member]);
    for (int32_t i = 0; i < TENSORS; i++) {
        Box box = shards_box(&gradient.total, i);
        memcpy(update->sums + box_region(box, &update->params[i]).first, gradient.total.data[i],
               (size_t)box_size(box) * sizeof(int32_t));
    }
    free(levels.items);
    gradient_free(&gradient);
    free(arena.base);
    shards_free(&weights);
    weights.device->ops->close(weights.device);
}

static void make_table(Update *update) {
    update->table = (ParamTable){update->params, TENSORS, BLOCKS, block_starts};
    for (int32_t i = 0; i < TENSORS; i++) {
        update->params[i] = (Param){.kind = PARAM_SUBLAYERS,
                                    .rows = SHAPES[i][0],
                                    .cols = SHAPES[i][1],
                                    .first = update->table.elements,
                                    .scale = 1};
        update->table.elements += SHAPES[i][0] * SHAPES[i][1];
    }
}

// Checks that all replicas agree. The caller frees the sums.
static void run(Update *update) {
    make_table(update);
    update->sums = NEW(int32_t, update->table.elements);
    thread_group_run(update->replicas, run_replica, update);
    for (int32_t i = 1; i < update->replicas; i++) {
        ck_assert(update->reports[i].must_repeat == update->reports[0].must_repeat);
        ck_assert_mem_eq(&update->reports[i].norm, &update->reports[0].norm, sizeof(double));
        ck_assert_mem_eq(update->levels[i], update->levels[0], sizeof update->levels[0]);
    }
}

static float random_term(const Update *update, int32_t pass, int64_t index) {
    (void)update;
    return (float)(random_unit(random_at((uint64_t)pass, (uint64_t)index)) - 0.5) / (float)(4 + index % 1000);
}

// `hosts` has a letter for each replica, or is repeated until it has. Each repeat has hosts of its own.
static Update update_on(const char *hosts, int32_t replicas, int32_t passes) {
    Update update = {replicas, passes, .term = random_term};
    int32_t length = (int32_t)strlen(hosts);
    for (int32_t i = 0; i < replicas; i++)
        update.hosts[i] = hosts[i % length] + 256 * (i / length);
    for (int32_t i = 0; i < TENSORS; i++)
        update.ranges[i] = RANGE;
    return update;
}

static const struct {
    const char *hosts;
    int32_t replicas;
} CLUSTERS[] = {{"aa", 2},        {"a", 2},   {"aaaaaaaa", 8},  {"a", 5},   {"aaaaaaab", 8},
                {"abacabaad", 9}, {"aaa", 7}, {"aaaaaaaa", 16}, {"aa", 32}, {"aaaaaaaa", 64}};

START_TEST(any_cluster_gives_the_sums_of_one_device) {
    int32_t replicas = CLUSTERS[_i].replicas;
    for (int variant = 0; variant < 6; variant++) {
        int32_t passes = variant % 2 ? 2 * replicas + 1 : replicas - 1;
        Update alone = update_on("a", 1, passes), spread = update_on(CLUSTERS[_i].hosts, replicas, passes);
        spread.overlaps = variant / 2 == 1;
        spread.in_rounds = variant / 2 == 2;
        run(&alone);
        run(&spread);
        ck_assert(!alone.reports[0].must_repeat && !spread.reports[0].must_repeat);
        ck_assert_mem_eq(spread.sums, alone.sums, (size_t)alone.table.elements * sizeof(int32_t));
        ck_assert_mem_eq(spread.levels[0], alone.levels[0], sizeof alone.levels[0]);
        ck_assert_double_eq(spread.reports[0].norm, alone.reports[0].norm);
        free(alone.sums);
        free(spread.sums);
    }
}
END_TEST

START_TEST(a_sum_is_within_half_a_unit_for_each_term) {
    Update update = update_on("aab", 3, 20);
    run(&update);
    const double unit = ldexp(1, RANGE - 31);
    double squares = 0, worst = 0;
    for (int64_t index = 0; index < update.table.elements; index++) {
        double sum = 0;
        for (int32_t pass = 0; pass < update.passes; pass++)
            sum += random_term(&update, pass, index);
        worst = fmax(worst, fabs(update.sums[index] * unit - sum));
        squares += sum * sum;
    }
    ck_assert_double_le(worst, update.passes * unit / 2);
    ck_assert_double_eq_tol(update.reports[0].norm / sqrt(squares), 1, 1e-6);
    free(update.sums);
}
END_TEST

// In a ring reduce-scatter each rank sends (N - 1) / N of the gradient to the next, so that much leaves each
// host.
START_TEST(an_update_sends_at_most_twice_a_ring_of_bf16) {
    int32_t replicas = CLUSTERS[_i].replicas;
    Update update = update_on(CLUSTERS[_i].hosts, replicas, 3 * replicas);
    update.overlaps = true;
    run(&update);
    double ring = 2.0 * (double)update.table.elements * (replicas - 1) / replicas, all = 0;
    double one_row_each = 0; // by which an owner's share may fall short of an even one
    for (int32_t i = 0; i < TENSORS; i++)
        one_row_each += SHAPES[i][0] % replicas ? (double)SHAPES[i][1] * sizeof(int32_t) : 0;
    for (int32_t i = 0; i < replicas; i++) {
        double from_host = 0;
        for (int32_t other = 0; other < replicas; other++)
            from_host += update.hosts[other] == update.hosts[i] ? (double)update.sent_away[other] : 0;
        ck_assert_double_le(from_host, 2 * ring + one_row_each);
        ck_assert_double_le((double)update.sent[i], 2 * ring + one_row_each);
        all += (double)update.sent[i];
    }
    ck_assert_double_eq_tol(all, 2 * ring * replicas, 0.5);
    free(update.sums);
}
END_TEST

static void gather_on_replica(Group *threads, void *context) {
    Update *update = context;
    Wire wire = wire_open(threads, update);
    Relays relays = relays_create(&wire.group);
    Shards whole =
        shards_create(NULL, &update->table, (Mesh){.tp = 1, .dp = threads->size}, threads->member, DTYPE_I32);
    char *memory = shards_allocate_on_host(&whole);
    for (int32_t i = 0; i < TENSORS; i++) {
        Transfer mine = owned_rows(&whole, i, threads->member);
        for (int32_t *at = mine.data; at < (int32_t *)mine.data + mine.bytes / sizeof *at; at++)
            *at = 1 + i + TENSORS * (int32_t)(at - (int32_t *)whole.data[i]);
    }
    for (int32_t block = 0; block < BLOCKS; block++)
        all_gather_block(&whole, &relays, block);
    wire_finish(&wire.group);
    for (int32_t i = 0; i < TENSORS; i++)
        for (int32_t at = 0; at < SHAPES[i][0] * SHAPES[i][1]; at++)
            REQUIRE(((int32_t *)whole.data[i])[at] == 1 + i + TENSORS * at);
    free(memory);
    shards_free(&whole);
    relays_free(&relays);
}

START_TEST(an_all_gather_brings_each_row_to_each_host_once) {
    Update update = update_on(CLUSTERS[_i].hosts, CLUSTERS[_i].replicas, 0);
    make_table(&update);
    thread_group_run(update.replicas, gather_on_replica, &update);
    int64_t crossed = 0, hosts = 0;
    for (int32_t i = 0; i < update.replicas; i++) {
        int32_t first = 0;
        while (update.hosts[first] != update.hosts[i])
            first++;
        hosts += first == i;
        crossed += update.sent_away[i];
    }
    ck_assert_int_eq(crossed, (hosts - 1) * update.table.elements * (int64_t)sizeof(int32_t));
}
END_TEST

START_TEST(among_1024_ranks_each_talks_to_its_host_and_to_one_rank_of_each_other) {
    enum { RANKS = 1024, ON_A_HOST = 8 };
    int32_t hosts[RANKS];
    for (int32_t i = 0; i < RANKS; i++)
        hosts[i] = i / ON_A_HOST;
    for (int32_t member = 0; member < RANKS; member += 93) {
        Relays relays = relays_create(&(Group){.member = member, .size = RANKS, .hosts = hosts});
        ck_assert_uint_le(relays.runs.count, 2 * ON_A_HOST + 1);
        ck_assert_uint_eq(relays.far_owners.count, RANKS / ON_A_HOST - 1);
        relays_free(&relays);
    }
}
END_TEST

// The listed value in the last element and its opposite in the one before, and a little elsewhere.
static float listed_term(const Update *update, int32_t pass, int64_t index) {
    int64_t from_end = update->table.elements - index;
    return from_end == 1 ? update->values[pass] : from_end == 2 ? -update->values[pass] : 0.01F;
}

static float tiny_term(const Update *update, int32_t pass, int64_t index) {
    return index < update->params[TENSORS - 1].first ? 0.01F : update->values[pass];
}

// Sums hold less than 16. Returns the last element's, which after a repeat is by the ranges that it was
// given.
static double sum_of(const float values[6], int layout, __typeof__(tiny_term) *term, bool must_repeat) {
    Update update = update_on("aab", (int32_t[]){1, 2, 3, 6, 3}[layout], 6);
    update.in_rounds = layout == 4;
    update.term = term;
    update.values = values;
    run(&update);
    ck_assert(update.reports[0].must_repeat == must_repeat);
    if (must_repeat) {
        Exponents ranges =
            ranges_for_repeat((Exponents){update.ranges, TENSORS}, (Exponents){update.levels[0], TENSORS});
        memcpy(update.ranges, ranges.items, sizeof update.ranges);
        update.attempt = ATTEMPT_REPEAT;
        free(ranges.items);
        free(update.sums);
        run(&update);
        ck_assert(!update.reports[0].must_repeat);
    }
    double sum = ldexp(update.sums[update.table.elements - 1], update.ranges[TENSORS - 1] - 31);
    free(update.sums);
    return isfinite(update.reports[0].norm) ? sum : NAN;
}

START_TEST(an_update_is_repeated_if_and_only_if_its_sums_are_wrong_or_coarse) {
    ck_assert_double_eq(sum_of((float[]){15, 15, 15, -15, -15, -14}, _i, listed_term, false), 1);
    ck_assert_double_eq(sum_of((float[]){3, 3, 3, 3, 3, 3}, _i, listed_term, true), 18);
    ck_assert_double_eq(sum_of((float[]){11, 0, 11, 0, 11, 0}, _i, listed_term, true), 33); // wraps to 1
    ck_assert_double_eq(sum_of((float[]){0, 0, 16, -15, 0, 0}, _i, listed_term, true), 1);
    ck_assert_double_eq(sum_of((float[]){0, 0x1p127F, 0, 0, 0x1p127F, 0}, _i, listed_term, true), 0x1p128);
    ck_assert_double_eq(sum_of((float[]){0, 0, 0, 0, 0, 0}, _i, tiny_term, false), 0);
    ck_assert_double_eq(sum_of((float[]){0, 0, 0, 0x1p-12F, 0, 0}, _i, tiny_term, false), 0x1p-12);
    ck_assert_double_eq(sum_of((float[]){0, 0, 0, 0x1p-13F, 0, 0}, _i, tiny_term, true), 0x1p-13);
    ck_assert_double_eq(sum_of((float[]){0, 1e-20F, 0, 0, 0, 0}, _i, tiny_term, true), 1e-20F);
    ck_assert_double_eq(sum_of((float[]){0, 1e-44F, 0, 0, 0, 0}, _i, tiny_term, true), 0);
}
END_TEST

START_TEST(one_term_that_is_not_finite_shows_on_all_replicas) {
    ck_assert_double_nan(sum_of((float[]){1, 1, 1, 1, 1, NAN}, _i, listed_term, false));
    ck_assert_double_nan(sum_of((float[]){100, INFINITY, 1, 1, 1, 1}, _i, listed_term, false));
}
END_TEST

// Of a tensor whose updates have these levels.
static int32_t count_repeats(const int16_t *levels, int32_t count) {
    Exponents ranges = ranges_follow((Exponents){0}, (Exponents){(int16_t[]){levels[0]}, 1});
    int32_t repeats = 0;
    for (int32_t i = 1; i < count; i++) {
        int32_t range = ranges.items[0];
        repeats +=
            levels[i] != NO_LEVEL && (levels[i] > range || levels[i] < range - SUM_BITS + LEAST_SUM_BITS);
        Exponents next = ranges_follow(ranges, (Exponents){(int16_t[]){levels[i]}, 1});
        free(ranges.items);
        ranges = next;
    }
    free(ranges.items);
    return repeats;
}

START_TEST(one_odd_update_does_not_spoil_the_next) {
    ck_assert_int_eq(count_repeats((int16_t[]){-5, -2, -9, -3, NO_LEVEL, NO_LEVEL, -4}, 7), 0);
    ck_assert_int_eq(count_repeats((int16_t[]){-5, -9, -9, -9, -9, -9, -9, -9, -9, -2}, 10), 0);
    ck_assert_int_eq(count_repeats((int16_t[]){-5, 5, -5, -5}, 4), 1);
    ck_assert_int_eq(count_repeats((int16_t[]){-5, -18, -5, -5}, 4), 1);
    ck_assert_int_eq(count_repeats((int16_t[]){-5, -40, -40, -41, -39}, 5), 1);
    ck_assert_int_eq(count_repeats((int16_t[]){-40, -5, -5, -4}, 4), 1);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("gradient");
    tcase_add_loop_test(tests, any_cluster_gives_the_sums_of_one_device, 0, LENGTH(CLUSTERS));
    tcase_add_test(tests, a_sum_is_within_half_a_unit_for_each_term);
    tcase_add_loop_test(tests, an_update_sends_at_most_twice_a_ring_of_bf16, 0, LENGTH(CLUSTERS));
    tcase_add_loop_test(tests, an_all_gather_brings_each_row_to_each_host_once, 0, LENGTH(CLUSTERS));
    tcase_add_loop_test(tests, an_update_is_repeated_if_and_only_if_its_sums_are_wrong_or_coarse, 0, 5);
    tcase_add_loop_test(tests, one_term_that_is_not_finite_shows_on_all_replicas, 0, 5);
    tcase_add_test(tests, among_1024_ranks_each_talks_to_its_host_and_to_one_rank_of_each_other);
    tcase_add_test(tests, one_odd_update_does_not_spoil_the_next);
    return suite_run("gradient", tests);
}
