#include "orchestrator/supervisor/supervisor.h"

#include "base/files.h"
#include "base/integers.h"
#include "base/log.h"
#include "orchestrator/control/run_status.h"
#include "orchestrator/monitor/server.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/spec/secrets.h"
#include "orchestrator/supervisor/attempt.h"
#include "orchestrator/supervisor/host_probe.h"
#include "orchestrator/supervisor/launch_spec.h"
#include "orchestrator/supervisor/launcher.h"

#include <math.h>

// Not an exit status.
enum { LAUNCH_AGAIN = -1 };
enum { LONGEST_BACKOFF_SECONDS = 60, PROBE_SECONDS = 60 };

typedef struct {
    Supervision shared;
    LaunchSpec spec;
    char *job_copy;         // its path, once launches read it
    Words secrets;          // the overrides that it needs
    json_t *former_changes; // to go back to, while a rescale is on trial
    int32_t former_ranks;
    int32_t restarts;   // since the last new checkpoint
    int64_t saved_step; // of that checkpoint
} Supervisor;

// Points the next launch at the run's folder, wherever that is by now. False if it has gone.
static bool follow_folder(Supervisor *self) {
    LaunchSpec *spec = &self->spec;
    Error error;
    char *place = folder_lease_path(&self->shared.lease, &error);
    if (!place) {
        attempt_fail(&self->shared, error.message);
        return false;
    }
    json_object_set_new(spec->changes, "output", json_string(place));
    if (self->shared.lease.has_job_copy) {
        free(self->job_copy);
        spec->path = self->job_copy = path_join(place, JOB_COPY);
        spec->overrides = self->secrets.items;
        spec->override_count = (int)self->secrets.count;
    }
    free(place);
    return true;
}

// Every host is asked each time, so one that has come back is used again. True if one is newly lost.
static bool find_lost_hosts(Supervisor *self) {
    Job job;
    Error error;
    if (!launch_spec_load(&self->spec, &job, &error))
        return false;
    HostList hosts = {0};
    REQUIRE(hosts_of_job(&hosts, &job, &error));
    json_t *lost = host_probe(&hosts, SMALLER(LARGER(job.timeout, 10), PROBE_SECONDS));
    bool is_news = false;
    for (size_t i = 0; i < hosts.count; i++) {
        const char *name = hosts.items[i].name;
        if (!json_object_get(lost, name))
            continue;
        log_warning("the host %s does not answer, and is left out", name);
        is_news |= !json_object_get(self->spec.lost, name);
    }
    json_decref(self->spec.lost);
    self->spec.lost = lost;
    free(hosts.items);
    job_free(&job);
    return is_news;
}

static int begin_trial(Supervisor *self, const Outcome *outcome) {
    json_decref(self->former_changes);
    self->former_changes = json_copy(self->spec.changes);
    self->former_ranks = self->spec.ranks;
    self->shared.trial = outcome->ticket;
    launch_spec_change(&self->spec, outcome->wanted);
    json_object_clear(self->spec.lost); // the user may know of a repair
    log_info("baton: launching the job again, to rescale it");
    return LAUNCH_AGAIN;
}

// A rescale that cannot start must not cost the job.
static int abandon_trial(Supervisor *self, const char *cause) {
    char *refusal = string_format("%s. It goes on as it was", cause);
    log_warning("the rescale has failed: %s", refusal);
    attempt_end_trial(&self->shared, refusal);
    free(refusal);
    json_object_clear(self->spec.changes);
    json_object_update(self->spec.changes, self->former_changes);
    self->spec.ranks = self->former_ranks;
    find_lost_hosts(self);
    return LAUNCH_AGAIN;
}

static int recover(Supervisor *self, const Outcome *outcome) {
    const Job *job = self->shared.lease.job;
    const char *run = self->shared.lease.run.path;
    if (!follow_folder(self))
        return EXIT_FAILED;
    int64_t saved_step = LARGER(run_newest_checkpoint(run ? run : job->output), 0);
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
    if (!self->shared.has_heard_ranks && !has_lost_host && outcome->status < EXIT_SIGNAL_BASE)
        return EXIT_FAILED;
    double pause = SMALLER(exp2(self->restarts), LONGEST_BACKOFF_SECONDS);
    self->restarts++;
    log_info("baton: restart %d of %d in %g s, from step %lld", self->restarts, job->max_restarts, pause,
             (long long)saved_step);
    attempt_back_off(&self->shared, pause);
    return self->shared.stops.urgency == URGENCY_NONE ? LAUNCH_AGAIN : EXIT_STOPPED;
}

static int conclude_stop(const Supervisor *self, const Outcome *outcome) {
    const StopRequests *stops = &self->shared.stops;
    if (outcome->status == EXIT_STOPPED || (!outcome->has_run && outcome->status >= EXIT_SIGNAL_BASE))
        return EXIT_STOPPED;
    log_info("baton: the job ended before it could save; the same command goes on from its last checkpoint");
    return stops->urgency == URGENCY_AT_ONCE ? EXIT_SIGNAL_BASE + stops->signal : EXIT_FAILED;
}

static int decide(Supervisor *self, const Outcome *outcome) {
    bool is_stopping = self->shared.stops.urgency != URGENCY_NONE;
    if (outcome->status == EXIT_DONE)
        return EXIT_DONE;
    if (self->shared.trial.text[0] && !is_stopping)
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
    LaunchSpec *spec = &self->spec;
    if (!is_first && !follow_folder(self))
        return EXIT_FAILED;
    Launch launch;
    Error error;
    if (!launch_spec_plan(spec, &launch, &error)) {
        if (self->shared.trial.text[0])
            return abandon_trial(self, error.message);
        if (is_first)
            return log_bad_input(&error);
        attempt_fail(&self->shared, error.message);
        return EXIT_FAILED;
    }
    Outcome outcome = attempt_run(&self->shared, &launch);
    launch_free(&launch);
    launch_spec_change(spec, outcome.made);
    int status = decide(self, &outcome);
    json_decref(outcome.made);
    json_decref(outcome.wanted);
    return status;
}

static int supervise(Supervisor *self, const Job *job) {
    Error error;
    self->shared.stops = stop_requests_create(job->time_limit);
    if (!folder_lease_open(&self->shared.lease, job, &error))
        return log_bad_input(&error);
    int status = launch_once(self, true);
    while (status == LAUNCH_AGAIN)
        status = launch_once(self, false);
    folder_lease_close(&self->shared.lease);
    if (status == EXIT_FAILED && self->shared.cause.message[0])
        fatal("%s", self->shared.cause.message); // a process's last message is what `baton status` shows
    return status;
}

int supervisor_run(const char *job_path, char *const *overrides, int override_count) {
    Job job;
    Error error;
    if (!job_load(&job, job_path, overrides, override_count, &error))
        return log_bad_input(&error);
    setenv(PAGE_TOKEN_VARIABLE, run_id_draw().text, true);
    Supervisor self = {.spec = {job_path, overrides, override_count, json_object(), .lost = json_object()}};
    self.secrets = job_secret_overrides(&job);
    int status = supervise(&self, &job);
    words_free(&self.secrets);
    free(self.job_copy);
    json_decref(self.spec.changes);
    json_decref(self.spec.lost);
    json_decref(self.former_changes);
    job_free(&job);
    return status;
}
