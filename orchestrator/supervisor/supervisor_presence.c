#include "orchestrator/supervisor/supervisor_presence.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/request.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/store/client.h"
#include "orchestrator/store/failure_log.h"

#include <string.h>
#include <unistd.h>

// Users edit a job's file for their next experiment while this one runs, so later launches read a copy.
static void copy_job(SupervisorPresence *own_presence) {
    Buffer text = {0};
    job_write(own_presence->job, &text);
    char *path = path_join(own_presence->run.path, OFFICE_JOB_COPY);
    own_presence->has_job_copy = file_write_atomic(path, text.data, text.size, &(Error){0});
    free(path);
    buffer_free(&text);
}

// A folder that cannot be used does not keep the job from running, and rank 0 warns of it.
static void move_in(SupervisorPresence *own_presence) {
    Error unusable;
    if (own_presence->presence.name ||
        !control_folder_create(&own_presence->folder, own_presence->run.path, &unusable))
        return;
    control_folder_withdraw(&own_presence->folder, CONTROL_STOP, "");
    if (presence_take(&own_presence->presence, &own_presence->folder, PRESENCE_SUPERVISOR, &unusable))
        copy_job(own_presence);
    else
        control_folder_remove(&own_presence->folder);
}

// From now on a launch refuses any other run's folder.
static void learn_id(SupervisorPresence *own_presence, const char *id) {
    snprintf(own_presence->id.text, sizeof own_presence->id.text, "%s", id);
    own_presence->run.id = own_presence->id;
    if (*id)
        setenv(RUN_ID_VARIABLE, id, true);
    else
        unsetenv(RUN_ID_VARIABLE);
}

void supervisor_presence_settle(SupervisorPresence *own_presence, const char *id, const char *place) {
    Error unseen;
    if (!own_presence->run.path &&
        !held_folder_join(&own_presence->run, own_presence->job->output, id, &unseen) && place)
        held_folder_join(&own_presence->run, place, id, &unseen);
    learn_id(own_presence, id);
    if (!own_presence->run.path || !held_folder_check(&own_presence->run, &unseen))
        return;
    failure_log_hold(own_presence->run.path);
    move_in(own_presence);
}

static bool has_supervisor(const char *run) {
    ControlFolder folder;
    Error unreadable;
    bool has = control_folder_open(&folder, run, &unreadable) &&
               presence_look(&folder, PRESENCE_SUPERVISOR).is_alive;
    control_folder_close(&folder);
    return has;
}

bool supervisor_presence_open(SupervisorPresence *own_presence, const Job *job, Error *error) {
    *own_presence = (SupervisorPresence){job, {.descriptor = -1}};
    if (has_supervisor(job->output))
        return error_set(error, "%s: another job is running in this folder", job->output);
    Error not_yet;
    if (client_check_run(job->output, &not_yet) &&
        held_folder_open(&own_presence->run, job->output, &not_yet))
        move_in(own_presence);
    learn_id(own_presence, own_presence->run.path ? run_id_read(own_presence->run.path).text : "");
    return true;
}

// What another job has put in an emptied folder is not ours to touch.
static void leave_if_lost(SupervisorPresence *own_presence) {
    if (!own_presence->presence.name || held_folder_check(&own_presence->run, &(Error){0}))
        return;
    close(own_presence->presence.file);
    own_presence->presence = (Presence){0};
    control_folder_close(&own_presence->folder);
}

void supervisor_presence_close(SupervisorPresence *own_presence) {
    leave_if_lost(own_presence);
    if (own_presence->presence.name) {
        unlinkat(own_presence->run.descriptor, OFFICE_JOB_COPY, 0);
        control_folder_withdraw(&own_presence->folder, CONTROL_STOP, "");
    }
    presence_drop(&own_presence->presence, &own_presence->folder);
    control_folder_remove(&own_presence->folder);
    held_folder_close(&own_presence->run);
}

// The name that the user gave is kept while it holds, since it may be the only one that other hosts know.
char *supervisor_presence_place(const SupervisorPresence *own_presence, Error *error) {
    if (!own_presence->run.path)
        return string_clone(own_presence->job->output);
    if (!held_folder_check(&own_presence->run, error))
        return NULL;
    char *place = realpath(own_presence->run.path, NULL), *given = realpath(own_presence->job->output, NULL);
    char *name =
        string_clone(!place || (given && strcmp(place, given) == 0) ? own_presence->job->output : place);
    free(given);
    free(place);
    return name;
}

bool supervisor_presence_attend(SupervisorPresence *own_presence) {
    leave_if_lost(own_presence);
    presence_renew(&own_presence->presence);
    Ticket any; // looking for it makes a network file system notice new files
    return own_presence->presence.name && control_folder_find(&own_presence->folder, "", 0, &any) &&
           control_folder_withdraw(&own_presence->folder, CONTROL_STOP, "");
}

void supervisor_presence_report(const SupervisorPresence *own_presence, const char *ticket,
                                const char *refusal) {
    json_t *answer = refusal ? request_refusal(refusal) : json_pack("{s:b}", "ok", true);
    Error error;
    if (own_presence->presence.name &&
        !control_folder_post(&own_presence->folder, ticket, CONTROL_ANSWER, answer, &error))
        log_warning("cannot answer a request: %s", error.message);
    json_decref(answer);
}

void supervisor_presence_tidy(SupervisorPresence *own_presence) {
    leave_if_lost(own_presence);
    if (!own_presence->presence.name)
        return;
    control_folder_withdraw(&own_presence->folder, CONTROL_SOCKET, "");
    control_folder_withdraw(&own_presence->folder, PRESENCE_JOB, "");
}
