// RUN/control/, through which a job is reached. Only the job's owner may enter it, and it is there only
// while the job is.
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <sys/un.h>

#define CONTROL_SOCKET "socket"
// Asks a supervisor to stop a job that is not yet taking requests.
#define CONTROL_STOP "stop"
// A request in a file is TICKET.request, and its answer TICKET.answer.
#define CONTROL_REQUEST ".request"
#define CONTROL_ANSWER ".answer"

typedef struct {
    char *path;
    int descriptor; // or -1
} ControlFolder;

// For the job. It refuses a folder that anyone else could enter. After a failure there is nothing to close.
bool control_folder_create(ControlFolder *folder, const char *run, Error *error);
// For its users. A missing folder is no error, and gives no descriptor.
bool control_folder_open(ControlFolder *folder, const char *run, Error *error);
void control_folder_close(ControlFolder *folder);
// Closes the folder, and removes it if it is empty.
void control_folder_remove(ControlFolder *folder);

// Whether it is ours, and nobody else may enter it.
bool control_folder_is_private(const ControlFolder *folder);

// An address holds 107 bytes, so this one goes by the descriptor, however long the path is.
struct sockaddr_un control_folder_socket(const ControlFolder *folder);

// A name that no other process, on any host, will choose.
typedef struct {
    char text[17];
} Ticket;
Ticket ticket_draw(void);

// Posts a file, which appears whole.
bool control_folder_post(const ControlFolder *folder, const char *ticket, const char *suffix,
                         const json_t *content, Error *error);
// Reads a file and removes it. False if there is none. Of a long one, it reads a little over `most` bytes.
bool control_folder_collect(const ControlFolder *folder, const char *ticket, const char *suffix, size_t most,
                            Buffer *content);
// False if there was none.
bool control_folder_withdraw(const ControlFolder *folder, const char *ticket, const char *suffix);
// Finds the ticket of any file with this suffix that is at least `age` seconds old.
bool control_folder_find(const ControlFolder *folder, const char *suffix, double age, Ticket *ticket);
