// What samplers are told about an episode that waits for its tools.
#include "orchestrator/episodes/turns.h"
#include "tests/orchestrator/mailbox_link.h"
#include "tests/support/suite.h"

#include <string.h>

enum { RANKS = 4, CHANNEL = 1, EPISODE = 77 };

static ParkingNote notes[RANKS];

static void keep_note(Link *link, Address to, Buffer *body) {
    MailboxLink post;
    mailbox_link_open(&post);
    post.link.send(&post.link, controller_address, body);
    Message message;
    ck_assert(message_receive(&post.link, link->now(link) + 60, &message));
    ck_assert(message.kind == MESSAGE_PARK && message.tag == CHANNEL);
    notes[to.rank] = message.park;
    message_free(&message);
    mailbox_link_close(&post);
}

static void report(Stage stage, int32_t replica, double seconds) {
    MailboxLink post;
    mailbox_link_open(&post);
    post.link.send = keep_note;
    Placement placement = {
        .pools[ROLE_ROLLOUT] = {.mesh = {.tp = 2, .dp = 2}, .ranks = (int32_t[]){0, 1, 2, 3}}};
    Peer parties[RANKS] = {0};
    Workers workers = {&post.link, .placement = &placement, .workers = parties};
    Turns turns = {&workers, CHANNEL, ROLE_ROLLOUT};
    PromptGroup group = {.count = 1, .episodes = &(Episode){.id = EPISODE}, .stages = &stage};
    memset(notes, 0, sizeof notes);
    turns_take_progress(&turns, &group, replica,
                        &(Message){MESSAGE_TOOL_PROGRESS, .tool_progress = {seconds}});
    mailbox_link_close(&post);
}

static int32_t ranks_told(void) {
    int32_t count = 0;
    for (int32_t rank = 0; rank < RANKS; rank++)
        count += notes[rank].id == EPISODE;
    return count;
}

START_TEST(progress_reaches_every_shard_of_the_replica_alike) {
    report(STAGE_CALLING, 1, 2.5);
    ck_assert_int_eq(ranks_told(), 2);
    ck_assert_double_eq(notes[2].seconds, 2.5);
    ck_assert_mem_eq(&notes[2], &notes[3], sizeof *notes);
}
END_TEST

START_TEST(progress_that_concerns_no_parked_pages_goes_nowhere) {
    report(STAGE_CALLING, -1, 2.5);
    ck_assert_int_eq(ranks_told(), 0);
    report(STAGE_OPENING, 0, 2.5);
    ck_assert_int_eq(ranks_told(), 0);
    report(STAGE_CALLING, 0, PARKED_FOR_GOOD);
    ck_assert_int_eq(ranks_told(), 0);
}
END_TEST

int main(void) {
    TCase *tests = tcase_create("turns");
    tcase_add_test(tests, progress_reaches_every_shard_of_the_replica_alike);
    tcase_add_test(tests, progress_that_concerns_no_parked_pages_goes_nowhere);
    return suite_run("turns", tests);
}
