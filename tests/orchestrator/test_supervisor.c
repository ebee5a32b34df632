// What the supervisor would launch, and how it and its users tell who is alive.
#include "base/files.h"
#include "orchestrator/control/presence.h"
#include "orchestrator/control/rank_events.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/supervisor/launch_spec.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const struct {
    const char *settings, *rescale, *lost;
    const char *launch; // ranks, hosts and further overrides; or the error
} plans[] = {
    {"", "{}", "", "1;"},
    {"workers: 4", "{\"workers\": 2}", "", "4; workers=2"},
    {"max_workers: 2", "{\"workers\": 3}", "", "3; workers=3 max_workers=auto"},
    {"max_workers: 4", "{\"workers\": 3}", "", "4; workers=3"},
    {"hosts: ['a:8', 'b:4']", "{}", "", "12 a:8 b:4;"},
    {"hosts: a,b,c\nworkers: 5", "{}", "", "5 a:2 b:2 c:1;"},
    {"hosts: a:3,b\nworkers: 8", "{}", "", "8 a:3 b:5;"},
    {"hosts: a:2,b:2\nmax_workers: 3", "{}", "", "3 a:2 b:2;"},
    {"hosts: a:2,b:2\nworkers: 5", "{}", "", "5 ranks are needed, and the hosts take only 4"},
    {"max_workers: 8", "{\"hosts\": \"c:2\"}", "", "2 c:2; hosts=\"c:2\" max_workers=auto"},
    {"hosts: a:2,b:2\nworkers: 2", "{}", "a", "2 b:2;"},
    {"hosts: a:2,b:2,c:2\nmax_workers: 4", "{}", "a", "4 b:2 c:2;"},
    {"hosts: a:2,b:2\nworkers: 4\nplacement: split", "{}", "b", "2 a:2; workers=2 placement=colocated"},
    {"hosts: a:3,b:5\ntrainer: {tp: 8}", "{}", "b", "3 a:3; trainer.tp=2 workers=2"},
    {"hosts: a:2", "{}", "a", "none of the job's hosts answers"},
    {"hosts: a,a", "{}", "", "job.yaml:4: the host a is listed twice"},
    {"hosts: a:0", "{}", "", "the ranks of the host a must be 1 to 1024"},
    {"hosts: -oProxyCommand", "{}", "", "is not a host"},
};

static char *describe(const Launch *launch) {
    Buffer text = {0};
    buffer_format(&text, "%d", launch->ranks);
    for (size_t i = 0; i < launch->hosts.count; i++)
        buffer_format(&text, " %s:%d", launch->hosts.items[i].name, launch->hosts.items[i].slots);
    buffer_append_text(&text, ";");
    for (char **word = launch->arguments + 2; *word; word++)
        buffer_format(&text, " %s", *word);
    return buffer_take(&text);
}

START_TEST(a_second_launch_follows_rescales_and_lost_hosts) {
    char *folder = suite_folder();
    char *text = string_format("model: a/b\ntask: reverse\ndevice: cpu\n%s\n", plans[_i].settings);
    char *path = suite_write(folder, "job.yaml", text);
    LaunchSpec spec = {path, .changes = json_object(), .lost = json_object()};
    json_t *rescale = json_loads(plans[_i].rescale, 0, NULL);
    Launch launch;
    Error error, fits;
    bool ok = launch_spec_plan(&spec, &launch, &error);
    launch_free(&launch);
    launch_spec_change(&spec, rescale);
    json_object_set_new(spec.lost, plans[_i].lost, json_true());
    if (ok && launch_spec_plan(&spec, &launch, &error)) {
        char *got = describe(&launch), **overrides = launch.arguments + 2;
        ck_assert_str_eq(got, plans[_i].launch);
        int count = 0;
        while (overrides[count])
            count++;
        Job job;
        ck_assert_msg(job_load(&job, path, overrides, count, &fits), "%s", fits.message);
        job_free(&job);
        free(got);
    } else {
        ck_assert_ptr_null(strchr(plans[_i].launch, ';'));
        assert_contains(error.message, plans[_i].launch);
    }
    launch_free(&launch);
    json_decref(rescale);
    json_decref(spec.changes);
    json_decref(spec.lost);
    free(path);
    free(text);
    free(folder);
}

START_TEST(events_are_picked_from_output_however_it_is_cut) {
    static const char output[] =
        "plain\n\036baton {\"note\":\"alive\"}\nno end\036baton {\"note\":\"running\"}\r\n"
        "\036baton {broken\nlast\nhalf";
    char *rest;
    size_t rest_size, piece = (size_t)_i;
    FILE *stream = open_memstream(&rest, &rest_size);
    Buffer unread = {0}, kinds = {0};
    for (size_t at = 0; at < strlen(output); at += piece) {
        buffer_append(&unread, output + at, strnlen(output + at, piece));
        for (json_t *note; (note = rank_event_take(&unread, stream)); json_decref(note))
            buffer_format(&kinds, "%s ", json_string_value(json_object_get(note, "note")));
    }
    fclose(stream);
    ck_assert_str_eq(buffer_text(&kinds), "alive running ");
    ck_assert_str_eq(rest, "plain\nno endlast\n");
    ck_assert_str_eq(buffer_text(&unread), "half");
    buffer_free(&unread);
    buffer_free(&kinds);
    free(rest);
}

static void set_age(const ControlFolder *folder, time_t seconds) {
    struct timespec then = {time(NULL) - seconds};
    ck_assert_int_eq(utimensat(folder->descriptor, PRESENCE_JOB, (struct timespec[]){then, then}, 0), 0);
}

START_TEST(a_lock_shows_life_on_this_host_and_a_fresh_file_on_another) {
    char *run = suite_folder();
    ControlFolder folder;
    Presence presence, second;
    Error error;
    ck_assert(control_folder_create(&folder, run, &error));
    ck_assert(!presence_look(&folder, PRESENCE_JOB).is_alive);
    ck_assert(presence_take(&presence, &folder, PRESENCE_JOB, &error));
    ck_assert(!presence_take(&second, &folder, PRESENCE_JOB, &error));
    set_age(&folder, 3600);
    ck_assert(presence_look(&folder, PRESENCE_JOB).is_alive);
    close(presence.file); // as a kill does
    set_age(&folder, 0);
    ck_assert(!presence_look(&folder, PRESENCE_JOB).is_alive);

    free(suite_write(folder.path, PRESENCE_JOB, "0123456789abcdef another kernel\n"));
    ck_assert(presence_look(&folder, PRESENCE_JOB).is_alive);
    set_age(&folder, 60);
    ck_assert(!presence_look(&folder, PRESENCE_JOB).is_alive);
    control_folder_close(&folder);
    free(run);
}

START_TEST(a_link_cannot_stand_in_for_the_control_folder) {
    char *run = suite_folder(), *elsewhere = suite_folder(), *link = path_join(run, "control");
    ck_assert_int_eq(symlink(elsewhere, link), 0);
    ControlFolder folder;
    Error error;
    ck_assert(!control_folder_create(&folder, run, &error));
    ck_assert(!control_folder_open(&folder, run, &error));
    free(link);
    free(elsewhere);
    free(run);
}

int main(void) {
    TCase *tests = tcase_create("supervisor");
    tcase_add_loop_test(tests, a_second_launch_follows_rescales_and_lost_hosts, 0, LENGTH(plans));
    tcase_add_loop_test(tests, events_are_picked_from_output_however_it_is_cut, 1, 40);
    tcase_add_test(tests, a_lock_shows_life_on_this_host_and_a_fresh_file_on_another);
    tcase_add_test(tests, a_link_cannot_stand_in_for_the_control_folder);
    return suite_run("supervisor", tests);
}
