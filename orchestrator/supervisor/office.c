#include "orchestrator/supervisor/office.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/control/request.h"
#include "orchestrator/store/client.h"
#include "orchestrator/store/failure_log.h"

#include <string.h>
#include <unistd.h>

// Users edit a job's file for their next experiment while this one runs, so later launches read a copy.
static void copy_job(Office *office) {
    Buffer text = {0};
    job_write(office->job, &text);
    char *path = path_join(office->run.path, OFFICE_JOB_COPY);
    office->has_job_copy = file_write_atomic(path, text.data, text.size, &(Error){0});
    free(path);
    buffer_free(&text);
}

// A folder that cannot be used does not keep the job from running, and rank 0 warns of it.
static void move_in(Office *office) {
    Error unusable;
    if (office->presence.name || !control_folder_create(&office->folder, office->run.path, &unusable))
        return;
    control_folder_withdraw(&office->folder, CONTROL_STOP, "");
    if (presence_take(&office->presence, &office->folder, PRESENCE_SUPERVISOR, &unusable))
        copy_job(office);
    else
        control_folder_remove(&office->folder);
}

// From now on a launch refuses any other run's folder.
static void learn_id(Office *office, const char *id) {
    snprintf(office->id.text, sizeof office->id.text, "%s", id);
    office->run.id = office->id;
    if (*id)
        setenv(RUN_ID_VARIABLE, id, true);
    else
        unsetenv(RUN_ID_VARIABLE);
}

void office_settle(Office *office, const char *id, const char *place) {
    Error unseen;
    if (!office->run.path && !held_folder_join(&office->run, office->job->output, id, &unseen) && place)
        held_folder_join(&office->run, place, id, &unseen);
    learn_id(office, id);
    if (!office->run.path || !held_folder_check(&office->run, &unseen))
        return;
    failure_log_hold(office->run.path);
    move_in(office);
}

static bool has_supervisor(const char *run) {
    ControlFolder folder;
    Error unreadable;
    bool has = control_folder_open(&folder, run, &unreadable) &&
               presence_look(&folder, PRESENCE_SUPERVISOR).is_alive;
    control_folder_close(&folder);
    return has;
}

bool office_open(Office *office, const Job *job, Error *error) {
    *office = (Office){job, {.descriptor = -1}};
    if (has_supervisor(job->output))
        return error_set(error, "%s: another job is running in this folder", job->output);
    Error not_yet;
    if (client_check_run(job->output, &not_yet) && held_folder_open(&office->run, job->output, &not_yet))
        move_in(office);
    learn_id(office, office->run.path ? run_id_read(office->run.path).text : "");
    return true;
}

// What another job has put in an emptied folder is not ours to touch.
static void leave_if_lost(Office *office) {
    if (!office->presence.name || held_folder_check(&office->run, &(Error){0}))
        return;
    close(office->presence.file);
    office->presence = (Presence){0};
    control_folder_close(&office->folder);
}

void office_close(Office *office) {
    leave_if_lost(office);
    if (office->presence.name) {
        unlinkat(office->run.descriptor, OFFICE_JOB_COPY, 0);
        control_folder_withdraw(&office->folder, CONTROL_STOP, "");
    }
    presence_drop(&office->presence, &office->folder);
    control_folder_remove(&office->folder);
    held_folder_close(&office->run);
}

// The name that the user gave is kept while it holds, since it may be the only one that other hosts know.
char *office_place(const Office *office, Error *error) {
    if (!office->run.path)
        return string_clone(office->job->output);
    if (!held_folder_check(&office->run, error))
        return NULL;
    char *place = realpath(office->run.path, NULL), *given = realpath(office->job->output, NULL);
    char *name = string_clone(!place || (given && strcmp(place, given) == 0) ? office->job->output : place);
    free(given);
    free(place);
    return name;
}

bool office_attend(Office *office) {
    leave_if_lost(office);
    presence_renew(&office->presence);
    Ticket any; // looking for it makes a network file system notice new files
    return office->presence.name && control_folder_find(&office->folder, "", 0, &any) &&
           control_folder_withdraw(&office->folder, CONTROL_STOP, "");
}

void office_report(const Office *office, const char *ticket, const char *refusal) {
    json_t *answer = refusal ? request_refusal(refusal) : json_pack("{s:b}", "ok", true);
    Error error;
    if (office->presence.name &&
        !control_folder_post(&office->folder, ticket, CONTROL_ANSWER, answer, &error))
        log_warning("cannot answer a request: %s", error.message);
    json_decref(answer);
}

void office_tidy(Office *office) {
    leave_if_lost(office);
    if (!office->presence.name)
        return;
    control_folder_withdraw(&office->folder, CONTROL_SOCKET, "");
    control_folder_withdraw(&office->folder, PRESENCE_JOB, "");
}
