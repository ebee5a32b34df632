#include "base/buffer.h"
#include "base/integers.h"
#include "base/random.h"
#include "tests/support/suite.h"
#include "trainer/dealing.h"

enum { MOST = 40, LONGEST = 1000 };

START_TEST(each_micro_batch_is_dealt_once_and_loads_are_level) {
    bool in_rounds = _i;
    for (uint64_t seed = 0; seed < 200; seed++) {
        int32_t count = (int32_t)random_below(random_at(seed, 0), MOST), replicas = 1 + (int32_t)(seed % 9);
        Episode episodes[MOST];
        MicroBatch batches[MOST];
        for (int32_t i = 0; i < count; i++) {
            int32_t length =
                1 + (int32_t)random_below(random_at(seed, (uint64_t)i + 1), i % 3 ? 50 : LONGEST);
            episodes[i] = (Episode){.prompt_length = 1, .completion_length = length};
            batches[i] = (MicroBatch){&episodes[i], 1};
        }
        DealList deals = deal_micro_batches((MicroBatchList){batches, (size_t)count}, LONGEST,
                                            (Mesh){.tp = 2, .dp = replicas, .partitioned = in_rounds});
        int32_t times[MOST] = {0}, turns[MOST] = {0}, rows[MOST] = {0};
        bool has_ended[MOST] = {0};
        for (const Deal *deal = deals.items; deal < deals.items + deals.count; deal++) {
            ck_assert(!has_ended[deal->replica] && (in_rounds || deal->micro >= 0));
            has_ended[deal->replica] = deal->is_last;
            turns[deal->replica]++;
            if (deal->micro < 0)
                continue;
            times[deal->micro]++;
            rows[deal->replica] += episodes[deal->micro].completion_length;
        }
        for (int32_t i = 0; i < count; i++)
            ck_assert_int_eq(times[i], 1);
        for (int32_t i = 0; i < replicas; i++) {
            ck_assert(has_ended[i] == (turns[i] > 0) &&
                      (!in_rounds || turns[i] == CEIL_DIV(count, replicas)));
            ck_assert_int_le(abs(rows[i] - rows[0]), LONGEST);
        }
        free(deals.items);
    }
}
END_TEST

START_TEST(a_team_shares_a_long_one_and_a_round_has_the_waves_of_its_longest) {
    Episode episodes[] = {{.completion_length = 9},  {.completion_length = 50}, {.completion_length = 10},
                          {.completion_length = 11}, {.completion_length = 21}, {.completion_length = 8}};
    MicroBatch batches[LENGTH(episodes)];
    for (size_t i = 0; i < LENGTH(episodes); i++) {
        episodes[i].prompt_length = 1;
        batches[i] = (MicroBatch){&episodes[i], 1};
    }
    static const char *const wanted[] = {
        // replica:micro-batch/waves
        "0:1/3 1:1/3 2:4/2 3:4/2 2:3/1 3:3/1 2:2/1 3:0/1 3:5/1 ",
        "0:1/3 1:1/3 2:4/3 3:4/3 0:3/1 1:3/1 2:2/1 3:0/1 0:5/1 1:-1/1 2:-1/1 3:-1/1 "};
    DealList deals = deal_micro_batches((MicroBatchList){batches, LENGTH(batches)}, 10,
                                        (Mesh){.tp = 1, .dp = 4, .partitioned = _i, .cp = 2});
    Buffer text = {0};
    for (const Deal *deal = deals.items; deal < deals.items + deals.count; deal++)
        buffer_format(&text, "%d:%d/%d ", deal->replica, deal->micro, deal->waves);
    ck_assert_str_eq(buffer_text(&text), wanted[_i]);
    buffer_free(&text);
    free(deals.items);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("dealing");
    tcase_add_loop_test(tests, each_micro_batch_is_dealt_once_and_loads_are_level, 0, 2);
    tcase_add_loop_test(tests, a_team_shares_a_long_one_and_a_round_has_the_waves_of_its_longest, 0, 2);
    return suite_run("dealing", tests);
}
