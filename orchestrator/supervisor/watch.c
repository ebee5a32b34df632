#include "orchestrator/supervisor/watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "orchestrator/control/notes.h"
#include "orchestrator/supervisor/launcher.h"
#include "orchestrator/supervisor/roll_call.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LOOK_MILLISECONDS = 250 };

typedef struct {
    Watch *watch;
    pid_t launcher;
    int output; // of mpirun, or -1 once it has ended
    Buffer unread;
    RollCall roll;
    // Outside Slurm, SIGTERM on one of several hosts means that it shuts down, and the others should go on.
    bool heeds_warnings;
    bool is_asked_to_save, is_ending, has_ended;
    Outcome outcome;
} Sitting;

static void sleep_and_listen(Watch *watch, int output) {
    struct pollfd watched[] = {{watch->stop_requests.signals, POLLIN}, {output, POLLIN}};
    poll(watched, LENGTH(watched), LOOK_MILLISECONDS);
    stop_requests_update(&watch->stop_requests);
    if (supervisor_presence_attend(&watch->own_presence))
        stop_requests_raise(&watch->stop_requests, URGENCY_PROMPT);
}

void watch_pause(Watch *watch, double seconds) {
    for (double end = clock_now() + seconds;
         clock_now() < end && watch->stop_requests.urgency == URGENCY_NONE;)
        sleep_and_listen(watch, -1);
}

void watch_end_trial(Watch *watch, const char *refusal) {
    if (watch->trial.text[0])
        supervisor_presence_report(&watch->own_presence, watch->trial.text, refusal);
    watch->trial = (Ticket){0};
}

static void take_rescale(Outcome *outcome, const json_t *note) {
    json_t *settings = json_object_get(note, "settings");
    const char *ticket = json_string_value(json_object_get(note, "ticket"));
    if (!ticket) {
        json_object_update(outcome->made, settings);
    } else if (!outcome->wanted) {
        outcome->wanted = json_incref(settings);
        snprintf(outcome->ticket.text, sizeof outcome->ticket.text, "%s", ticket);
    }
}

static void take_note(Sitting *sitting, const json_t *note) {
    Watch *watch = sitting->watch;
    watch->has_heard_ranks = true;
    if (note_is(note, NOTE_ALIVE)) {
        roll_call_hear(&sitting->roll, note);
    } else if (note_is(note, NOTE_RUNNING)) {
        sitting->outcome.has_run = true;
        const char *id = json_string_value(json_object_get(note, "run"));
        supervisor_presence_settle(&watch->own_presence, id ? id : "",
                                   json_string_value(json_object_get(note, "folder")));
        watch_end_trial(watch, NULL);
    } else if (note_is(note, NOTE_RESCALED)) {
        take_rescale(&sitting->outcome, note);
    } else if (note_is(note, NOTE_STOPPING)) {
        sitting->is_asked_to_save = true;
        stop_requests_raise(&watch->stop_requests, URGENCY_SAVE);
    } else if (note_is(note, NOTE_WARNED) && sitting->heeds_warnings) {
        stop_requests_raise(&watch->stop_requests, URGENCY_PROMPT);
    } else if (note_is(note, NOTE_ENDED)) {
        sitting->has_ended = true;
        sitting->outcome.status = (int)json_integer_value(json_object_get(note, "status"));
    }
}

static void read_output(Sitting *sitting) {
    char chunk[4096];
    ssize_t size = -1;
    while (sitting->output >= 0 && (size = read(sitting->output, chunk, sizeof chunk)) > 0) {
        buffer_append(&sitting->unread, chunk, (size_t)size);
        for (json_t *note; (note = notes_take(&sitting->unread, stdout)); json_decref(note))
            take_note(sitting, note);
    }
    if (size == 0) {
        close(sitting->output);
        sitting->output = -1;
    }
}

static void end_launch(Sitting *sitting) {
    sitting->is_ending = true;
    kill(sitting->launcher, SIGTERM);
    kill(sitting->launcher, SIGCONT);
}

// Until it runs, a job has nothing new to save, and SIGUSR1 could find a process that it would kill.
static void act(Sitting *sitting) {
    Urgency urgency = sitting->watch->stop_requests.urgency;
    bool has_run = sitting->outcome.has_run;
    Error error;
    if (urgency >= (has_run ? URGENCY_AT_ONCE : URGENCY_PROMPT)) {
        end_launch(sitting);
    } else if (!roll_call_check(&sitting->roll, &error)) {
        log_info("baton: %s", error.message);
        end_launch(sitting);
    } else if (urgency != URGENCY_NONE && has_run && !sitting->is_asked_to_save) {
        sitting->is_asked_to_save = true;
        kill(sitting->launcher, SIGUSR1);
    }
}

// Only the ranks can say that the job is done: Open MPI 5 may exit with 0 when it loses a host.
static int status_without_word(int mpirun_status) {
    if (mpirun_status != EXIT_DONE)
        return mpirun_status;
    log_info("baton: mpirun ended before the job did");
    return EXIT_FAILED;
}

Outcome watch_launch(Watch *watch, const Launch *launch) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0)
        fatal("cannot make a pipe for mpirun: %s", strerror(errno));
    setenv(NOTES_VARIABLE, "1", true);
    Sitting sitting = {watch,
                       launcher_start(launch, ends[1]),
                       ends[0],
                       .roll = roll_call_create(watch->own_presence.job, launch->ranks),
                       .heeds_warnings = launch->hosts.count == 0 || mpirun_is_under_slurm(),
                       .outcome.made = json_object()};
    close(ends[1]);
    while (!launcher_has_ended(sitting.launcher)) {
        sleep_and_listen(watch, sitting.output);
        read_output(&sitting);
        if (!sitting.is_ending)
            act(&sitting);
    }
    int status = launcher_finish(sitting.launcher);
    read_output(&sitting);
    if (!sitting.has_ended)
        sitting.outcome.status = status_without_word(status);
    fputs(buffer_text(&sitting.unread), stdout);
    if (sitting.outcome.has_run)
        supervisor_presence_tidy(&watch->own_presence);
    if (sitting.output >= 0)
        close(sitting.output);
    buffer_free(&sitting.unread);
    free(sitting.roll.ranks);
    return sitting.outcome;
}
