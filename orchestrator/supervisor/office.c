#include "orchestrator/supervisor/office.h"

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "orchestrator/operator/client.h"
#include "orchestrator/operator/request.h"

#include <unistd.h>

// Users edit a job's file for their next experiment while this one runs, so later launches read a copy.
static void copy_job(Office *office) {
    Buffer text = {0};
    job_write(office->job, &text);
    char *path = path_join(office->folder.path, "launch.yaml");
    Error error;
    if (file_write_atomic(path, text.data, text.size, &error))
        office->job_copy = path;
    else
        free(path);
    buffer_free(&text);
}

// A folder that cannot be used does not keep the job from running, and rank 0 warns of it.
void office_settle(Office *office) {
    Error unusable;
    if (office->presence.name || !control_folder_create(&office->folder, office->job->output, &unusable))
        return;
    control_folder_withdraw(&office->folder, CONTROL_STOP, "");
    if (presence_take(&office->presence, &office->folder, PRESENCE_SUPERVISOR, &unusable))
        copy_job(office);
    else
        control_folder_remove(&office->folder);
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
    if (client_check_run(job->output, &not_yet))
        office_settle(office);
    return true;
}

void office_close(Office *office) {
    if (office->job_copy)
        unlink(office->job_copy);
    free(office->job_copy);
    if (office->presence.name)
        control_folder_withdraw(&office->folder, CONTROL_STOP, "");
    presence_drop(&office->presence, &office->folder);
    control_folder_remove(&office->folder);
}

bool office_attend(Office *office) {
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

void office_tidy(const Office *office) {
    if (!office->presence.name)
        return;
    control_folder_withdraw(&office->folder, CONTROL_SOCKET, "");
    control_folder_withdraw(&office->folder, PRESENCE_JOB, "");
}
