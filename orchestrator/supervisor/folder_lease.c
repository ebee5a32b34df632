#include "orchestrator/supervisor/folder_lease.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/client.h"
#include "orchestrator/control/request.h"
#include "orchestrator/spec/job_file.h"
#include "orchestrator/store/failure_log.h"

#include <string.h>
#include <unistd.h>

// Users edit a job's file for their next experiment while this one runs, so later launches read a copy.
static void copy_job(FolderLease *lease) {
    Buffer text = {0};
    job_write(lease->job, &text);
    char *path = path_join(lease->run.path, JOB_COPY);
    lease->has_job_copy = file_write_atomic(path, text.data, text.size, &(Error){0});
    free(path);
    buffer_free(&text);
}

// A folder that cannot be used does not keep the job from running, and rank 0 warns of it.
static void take_presence(FolderLease *lease) {
    Error unusable;
    if (lease->presence.name || !control_folder_create(&lease->folder, lease->run.path, &unusable))
        return;
    control_folder_withdraw(&lease->folder, CONTROL_STOP, "");
    if (presence_take(&lease->presence, &lease->folder, PRESENCE_SUPERVISOR, &unusable))
        copy_job(lease);
    else
        control_folder_remove(&lease->folder);
}

// From now on a launch refuses any other run's folder.
static void learn_id(FolderLease *lease, const char *id) {
    snprintf(lease->id.text, sizeof lease->id.text, "%s", id);
    lease->run.id = lease->id;
    if (*id)
        setenv(RUN_ID_VARIABLE, id, true);
    else
        unsetenv(RUN_ID_VARIABLE);
}

void folder_lease_join(FolderLease *lease, const char *id, const char *place) {
    Error unseen;
    if (!lease->run.path && !held_folder_join(&lease->run, lease->job->output, id, &unseen) && place)
        held_folder_join(&lease->run, place, id, &unseen);
    learn_id(lease, id);
    if (!lease->run.path || !held_folder_check(&lease->run, &unseen))
        return;
    failure_log_hold(lease->run.path);
    take_presence(lease);
}

static bool has_supervisor(const char *run) {
    ControlFolder folder;
    Error unreadable;
    bool has = control_folder_open(&folder, run, &unreadable) &&
               presence_look(&folder, PRESENCE_SUPERVISOR).is_alive;
    control_folder_close(&folder);
    return has;
}

bool folder_lease_open(FolderLease *lease, const Job *job, Error *error) {
    *lease = (FolderLease){job, {.descriptor = -1}};
    if (has_supervisor(job->output))
        return error_set(error, "%s: another job is running in this folder", job->output);
    Error not_yet;
    if (client_check_run(job->output, &not_yet) && held_folder_open(&lease->run, job->output, &not_yet))
        take_presence(lease);
    learn_id(lease, lease->run.path ? run_id_read(lease->run.path).text : "");
    return true;
}

// What another job has put in an emptied folder is not ours to touch.
static void leave_if_lost(FolderLease *lease) {
    if (!lease->presence.name || held_folder_check(&lease->run, &(Error){0}))
        return;
    close(lease->presence.file);
    lease->presence = (Presence){0};
    control_folder_close(&lease->folder);
}

void folder_lease_close(FolderLease *lease) {
    leave_if_lost(lease);
    if (lease->presence.name) {
        unlinkat(lease->run.descriptor, JOB_COPY, 0);
        control_folder_withdraw(&lease->folder, CONTROL_STOP, "");
    }
    presence_drop(&lease->presence, &lease->folder);
    control_folder_remove(&lease->folder);
    held_folder_close(&lease->run);
}

// The name that the user gave is kept while it holds, since it may be the only one that other hosts know.
char *folder_lease_path(const FolderLease *lease, Error *error) {
    if (!lease->run.path)
        return string_clone(lease->job->output);
    if (!held_folder_check(&lease->run, error))
        return NULL;
    char *place = realpath(lease->run.path, NULL), *given = realpath(lease->job->output, NULL);
    char *name = string_clone(!place || (given && strcmp(place, given) == 0) ? lease->job->output : place);
    free(given);
    free(place);
    return name;
}

bool folder_lease_renew(FolderLease *lease) {
    leave_if_lost(lease);
    presence_renew(&lease->presence);
    Ticket any; // looking for it makes a network file system notice new files
    return lease->presence.name && control_folder_find(&lease->folder, "", 0, &any) &&
           control_folder_withdraw(&lease->folder, CONTROL_STOP, "");
}

void folder_lease_answer(const FolderLease *lease, const char *ticket, const char *refusal) {
    json_t *answer = refusal ? request_refusal(refusal) : json_pack("{s:b}", "ok", true);
    Error error;
    if (lease->presence.name && !control_folder_post(&lease->folder, ticket, CONTROL_ANSWER, answer, &error))
        log_warning("cannot answer a request: %s", error.message);
    json_decref(answer);
}

void folder_lease_tidy(FolderLease *lease) {
    leave_if_lost(lease);
    if (!lease->presence.name)
        return;
    control_folder_withdraw(&lease->folder, CONTROL_SOCKET, "");
    control_folder_withdraw(&lease->folder, PRESENCE_JOB, "");
}
