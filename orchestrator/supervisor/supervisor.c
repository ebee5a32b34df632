#include "orchestrator/supervisor/supervisor.h"

#include "base/files.h"
#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/control/traces.h"
#include "orchestrator/monitor/server.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/supervisor/launch_spec.h"
#include "orchestrator/supervisor/launcher.h"
#include "orchestrator/supervisor/probe.h"
#include "orchestrator/supervisor/watch.h"

#include <math.h>

// Not an exit status.
enum { LAUNCH_AGAIN = -1 };
enum { LONGEST_BACKOFF_SECONDS = 60, PROBE_SECONDS = 60 };

typedef struct {
    Watch watch;
    LaunchSpec launch_spec;
    char *job_copy;         // its path, once launches read it
    Words secrets;          // the overrides that it needs
    json_t *former_changes; // to go back to, while a rescale is on trial
    int32_t former_ranks;
    int32_t restarts;   // since the last new checkpoint
    int64_t saved_step; // of that checkpoint
} Supervisor;

// Points the next launch at the run's folder, wherever that is by now. False if it has gone.
static bool follow_folder(Supervisor *self) {
    LaunchSpec *launch_spec = &self->launch_spec;
    Error error;
    char *place = supervisor_presence_place(&self->watch.own_presence, &error);
    if (!place) {
        log_info("baton: %s", error.message);
        return false;
    }
    json_object_set_new(launch_spec->changes, "output", json_string(place));
    if (self->watch.own_presence.has_job_copy) {
        free(self->job_copy);
        launch_spec->path = self->job_copy = path_join(place, OFFICE_JOB_COPY);
        launch_spec->overrides = self->secrets.items;
        launch_spec->override_count = (int)self->secrets.count;
    }
    free(place);
    return true;
}

// Every host is asked each time, so one that has come back is used again. True if one is newly lost.
static bool find_lost_hosts(Supervisor *self) {
    Job job;
    Error error;
    if (!launch_spec_load(&self->launch_spec, &job, &error))
        return false;
    HostList hosts = {0};
    REQUIRE(hosts_of_job(&hosts, &job, &error));
    json_t *lost = probe_hosts(&hosts, SMALLER(LARGER(job.timeout, 10), PROBE_SECONDS));
    bool is_news = false;
    for (size_t i = 0; i < hosts.count; i++) {
        const char *name = hosts.items[i].name;
        if (!json_object_get(lost, name))
            continue;
        log_warning("the host %s does not answer, and is left out", name);
        is_news |= !json_object_get(self->launch_spec.lost, name);
    }
    json_decref(self->launch_spec.lost);
    self->launch_spec.lost = lost;
    free(hosts.items);
    job_free(&job);
    return is_news;
}

static int begin_trial(Supervisor *self, const Outcome *outcome) {
    json_decref(self->former_changes);
    self->former_changes = json_copy(self->launch_spec.changes);
    self->former_ranks = self->launch_spec.ranks;
    self->watch.trial = outcome->ticket;
    launch_spec_change(&self->launch_spec, outcome->wanted);
    json_object_clear(self->launch_spec.lost); // the user may know of a repair
    log_info("baton: launching the job again, to rescale it");
    return LAUNCH_AGAIN;
}

// A rescale that cannot start must not cost the job.
static int abandon_trial(Supervisor *self, const char *cause) {
    char *refusal = string_format("%s. It goes on as it was", cause);
    log_warning("the rescale has failed: %s", refusal);
    watch_end_trial(&self->watch, refusal);
    free(refusal);
    json_object_clear(self->launch_spec.changes);
    json_object_update(self->launch_spec.changes, self->former_changes);
    self->launch_spec.ranks = self->former_ranks;
    find_lost_hosts(self);
    return LAUNCH_AGAIN;
}

static int recover(Supervisor *self, const Outcome *outcome) {
    const Job *job = self->watch.own_presence.job;
    const char *run = self->watch.own_presence.run.path;
    if (!follow_folder(self))
        return EXIT_FAILED;
    int64_t saved_step = LARGER(traces_newest_checkpoint(run ? run : job->output), 0);
    if (saved_step > self->saved_step)
        self->restarts = 0;
    self->saved_step = saved_step;
    if (self->restarts == job->max_restarts) {
        if (job->max_restarts > 0)
            log_info(
                "baton: giving up after %d restarts with no new checkpoint (see the setting `max_restarts`)",
                self->restarts);
        return EXIT_FAILED;
    }
    bool has_lost_host = find_lost_hosts(self);
    // An mpirun that has never started a rank is set up wrongly.
    if (!self->watch.has_heard_ranks && !has_lost_host && outcome->status < EXIT_SIGNAL_BASE)
        return EXIT_FAILED;
    double pause = SMALLER(exp2(self->restarts), LONGEST_BACKOFF_SECONDS);
    self->restarts++;
    log_info("baton: restart %d of %d in %g s, from step %lld", self->restarts, job->max_restarts, pause,
             (long long)saved_step);
    watch_pause(&self->watch, pause);
    return self->watch.stop_requests.urgency == URGENCY_NONE ? LAUNCH_AGAIN : EXIT_STOPPED;
}

static int conclude_stop(const Supervisor *self, const Outcome *outcome) {
    const StopRequests *stop_requests = &self->watch.stop_requests;
    if (outcome->status == EXIT_STOPPED || (!outcome->has_run && outcome->status >= EXIT_SIGNAL_BASE))
        return EXIT_STOPPED;
    log_info("baton: the job ended before it could save; the same command goes on from its last checkpoint");
    return stop_requests->urgency == URGENCY_AT_ONCE ? EXIT_SIGNAL_BASE + stop_requests->signal : EXIT_FAILED;
}

static int decide(Supervisor *self, const Outcome *outcome) {
    bool is_stopping = self->watch.stop_requests.urgency != URGENCY_NONE;
    if (outcome->status == EXIT_DONE)
        return EXIT_DONE;
    if (self->watch.trial.text[0] && !is_stopping)
        return abandon_trial(self, "the job could not start that way, and its own output says why");
    if (outcome->status == EXIT_BAD_INPUT || outcome->status == EXIT_FUTILE)
        return outcome->status == EXIT_FUTILE ? EXIT_FAILED : EXIT_BAD_INPUT;
    if (is_stopping)
        return conclude_stop(self, outcome);
    if (outcome->wanted)
        return begin_trial(self, outcome);
    return outcome->status == EXIT_STOPPED ? EXIT_STOPPED : recover(self, outcome);
}

static int launch_once(Supervisor *self, bool is_first) {
    LaunchSpec *launch_spec = &self->launch_spec;
    if (!is_first && !follow_folder(self))
        return EXIT_FAILED;
    Launch launch;
    Error error;
    if (!launch_spec_plan(launch_spec, &launch, &error)) {
        if (self->watch.trial.text[0])
            return abandon_trial(self, error.message);
        log_bad_input(&error);
        return is_first ? EXIT_BAD_INPUT : EXIT_FAILED;
    }
    Outcome outcome = watch_launch(&self->watch, &launch);
    launch_free(&launch);
    launch_spec_change(launch_spec, outcome.made);
    int status = decide(self, &outcome);
    json_decref(outcome.made);
    json_decref(outcome.wanted);
    return status;
}

static int supervise(Supervisor *self, const Job *job) {
    Error error;
    self->watch.stop_requests = stop_requests_create(job->time_limit);
    if (!supervisor_presence_open(&self->watch.own_presence, job, &error))
        return log_bad_input(&error);
    int status = launch_once(self, true);
    while (status == LAUNCH_AGAIN)
        status = launch_once(self, false);
    supervisor_presence_close(&self->watch.own_presence);
    return status;
}

int supervisor_run(const char *job_path, char *const *overrides, int override_count) {
    Job job;
    Error error;
    if (!job_load(&job, job_path, overrides, override_count, &error))
        return log_bad_input(&error);
    setenv(PAGE_TOKEN_VARIABLE, run_id_draw().text, true);
    Supervisor self = {
        .launch_spec = {job_path, overrides, override_count, json_object(), .lost = json_object()}};
    self.secrets = job_secret_overrides(&job);
    int status = supervise(&self, &job);
    words_free(&self.secrets);
    free(self.job_copy);
    json_decref(self.launch_spec.changes);
    json_decref(self.launch_spec.lost);
    json_decref(self.former_changes);
    job_free(&job);
    return status;
}
