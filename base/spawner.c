#include "base/spawner.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_SOCKET = 3, REPLY_SECONDS = 120, PARTING_SECONDS = 2 };

struct Spawner {
    pid_t pid;
    int socket;
    pthread_mutex_t lock; // keeps each reply with its request
};

// A request, and then its reply. Both ends are one program, so a function's address means the same to each.
typedef struct {
    ChildMain *child_main; // what to start; NULL asks to kill `pid`
    const void *context;
    pid_t pid;
    int result;     // of a start, 0 or an errno; of a kill, the wait status; or a Pause
    int only_looks; // for a pause, in place of the kill
} Packet;

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Attachment;

// A negative `descriptor` is none.
static bool send_packet(int socket, Packet packet, int descriptor) {
    Attachment attachment = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&packet, sizeof packet}, .msg_iovlen = 1};
    if (descriptor >= 0) {
        attachment.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(attachment.space + CMSG_LEN(0), &descriptor, sizeof descriptor);
        message.msg_control = &attachment;
        message.msg_controllen = sizeof attachment;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == sizeof packet;
}

static bool receive_packet(int socket, Packet *packet, int *descriptor) {
    Attachment attachment;
    struct msghdr message = {.msg_iov = &(struct iovec){packet, sizeof *packet},
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = sizeof attachment};
    *descriptor = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof *packet)
        return false;
    if (message.msg_controllen >= CMSG_LEN(sizeof(int)))
        memcpy(descriptor, attachment.space + CMSG_LEN(0), sizeof *descriptor);
    return true;
}

static int wait_for(pid_t pid) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

// mpirun waits for the pipes that it gave a rank to close, so no other copy of them may linger.
static void keep_only(int socket) {
    dup2(socket, KEPT_SOCKET);
    closefrom(KEPT_SOCKET + 1);
    int nothing = open("/dev/null", O_RDWR);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO && nothing >= 0; standard++)
        if (standard == STDIN_FILENO || standard == socket)
            dup2(nothing, standard);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    closefrom(KEPT_SOCKET + 1);
}

// With these, a child that used MPI would take itself for the rank.
static void drop_mpi_variables(void) {
    static const char *const prefixes[] = {"OMPI_", "PMIX_", "PRTE_"};
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        bool drop = false;
        for (size_t i = 0; i < LENGTH(prefixes); i++)
            drop |= strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0;
        if (!drop)
            *kept++ = *entry;
    }
    *kept = NULL;
}

__attribute__((noreturn)) static void run_child(const Packet *packet, int socket, pid_t parent) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) // it died before the line above
        _exit(EXIT_FAILED);
    keep_only(socket);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    int status = packet->child_main(KEPT_SOCKET, packet->context);
    fflush(NULL);
    _exit(status);
}

// Returns the rank's end of the child's socket, or -1.
static int start_child(Packet *packet) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        packet->result = errno;
        return -1;
    }
    pid_t self = getpid();
    packet->pid = fork();
    if (packet->pid == 0)
        run_child(packet, ends[1], self);
    packet->result = packet->pid < 0 ? errno : 0;
    close(ends[1]);
    if (packet->pid < 0) {
        close(ends[0]);
        return -1;
    }
    setpgid(packet->pid, packet->pid); // the group must exist before anyone asks to kill it
    return ends[0];
}

// A child is reaped only here, so until then its id cannot pass to another process.
static int end_child(pid_t pid) {
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL); // it may have left its group
    return wait_for(pid);
}

// A stop is left to be seen again, for as long as it lasts.
static Pause look_for_pause(pid_t pid) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid == pid)
        return PAUSE_LASTS;
    return waitid(P_PID, (id_t)pid, &info, WCONTINUED | WNOHANG) == 0 && info.si_pid == pid ? PAUSE_OVER
                                                                                            : PAUSE_NONE;
}

// A child sees its socket close when the rank dies, and may have files to flush.
static void await_exit(pid_t pid, double deadline) {
    siginfo_t info = {0};
    while (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != pid && clock_now() < deadline)
        clock_sleep(0.005);
}

typedef VECTOR(pid_t) Pids;

// Whatever loses its parent becomes the spawner's child, daemons too. One of `children` that has ended holds
// this up until the rank asks for its status.
static void reap_orphans(const Pids *children) {
    for (siginfo_t info = {0}; waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
         info.si_pid = 0) {
        for (size_t i = 0; i < children->count; i++)
            if (children->items[i] == info.si_pid)
                return;
        wait_for(info.si_pid);
    }
}

static bool await_packet(const Pids *children, Packet *packet, int *descriptor) {
    do
        reap_orphans(children);
    while (poll(&(struct pollfd){KEPT_SOCKET, POLLIN}, 1, 1000) == 0);
    return receive_packet(KEPT_SOCKET, packet, descriptor);
}

// The children of each come to the spawner in their turn.
static void end_orphans(void) {
    for (bool found = true; found;) {
        found = false;
        ProcessList list = processes_list();
        for (size_t i = 0; i < list.count; i++)
            if (list.items[i].parent == getpid() && kill(list.items[i].pid, SIGKILL) == 0)
                found |= waitpid(list.items[i].pid, NULL, 0) > 0;
        free(list.items);
    }
}

// Serves until the rank's end of the socket closes. To clean up after any death of the rank, the spawner
// stays out of its process group and takes no signals.
__attribute__((noreturn)) static void run_spawner(int socket) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    setpgid(0, 0);
    keep_only(socket);
    drop_mpi_variables();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    Pids children = {0};
    Packet packet;
    int descriptor;
    while (await_packet(&children, &packet, &descriptor)) {
        if (packet.child_main && (descriptor = start_child(&packet)) >= 0)
            PUSH(&children, packet.pid);
        if (packet.only_looks)
            packet.result = (int)look_for_pause(packet.pid);
        for (size_t i = 0; !packet.child_main && !packet.only_looks && i < children.count; i++) {
            if (children.items[i] == packet.pid) {
                packet.result = end_child(packet.pid);
                children.items[i] = children.items[--children.count];
            }
        }
        send_packet(KEPT_SOCKET, packet, descriptor);
        if (descriptor >= 0)
            close(descriptor);
    }
    double deadline = clock_now() + PARTING_SECONDS;
    for (size_t i = 0; i < children.count; i++) {
        await_exit(children.items[i], deadline);
        end_child(children.items[i]);
    }
    end_orphans();
    _exit(EXIT_DONE);
}

Spawner *spawner_start(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        fatal("cannot make a socket for the spawner: %s", strerror(errno));
    fflush(NULL); // or each child would print it again
    pid_t pid = fork();
    if (pid < 0)
        fatal("cannot start the spawner: %s", strerror(errno));
    if (pid == 0) {
        close(ends[0]);
        run_spawner(ends[1]);
    }
    close(ends[1]);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = REPLY_SECONDS},
               sizeof(struct timeval));
    Spawner *spawner = NEW(Spawner, 1);
    *spawner = (Spawner){pid, ends[0], PTHREAD_MUTEX_INITIALIZER};
    return spawner;
}

void spawner_stop(Spawner *spawner) {
    shutdown(spawner->socket, SHUT_RDWR);
    close(spawner->socket);
    wait_for(spawner->pid);
    pthread_mutex_destroy(&spawner->lock);
    free(spawner);
}

// Returns the descriptor that came with the reply, or -1.
static int ask(Spawner *spawner, Packet *packet) {
    int descriptor;
    pthread_mutex_lock(&spawner->lock);
    if (!send_packet(spawner->socket, *packet, -1) || !receive_packet(spawner->socket, packet, &descriptor))
        fatal("the spawner (process %d) has died, or gave no answer in %d s", (int)spawner->pid,
              REPLY_SECONDS);
    pthread_mutex_unlock(&spawner->lock);
    return descriptor;
}

bool spawner_spawn(Spawner *spawner, ChildMain *child_main, const void *context, Child *child, Error *error) {
    REQUIRE(child_main);
    Packet packet = {child_main, context};
    int socket = ask(spawner, &packet);
    if (packet.result != 0)
        return error_set(error, "cannot start a process: %s", strerror(packet.result));
    if (socket < 0) { // the kernel drops a descriptor that the receiver has no room for
        ask(spawner, &(Packet){.pid = packet.pid});
        return error_set(error, "cannot start a process: %s", strerror(EMFILE));
    }
    *child = (Child){packet.pid, socket};
    return true;
}

int spawner_kill(Spawner *spawner, Child *child) {
    Packet packet = {.pid = child->pid};
    ask(spawner, &packet);
    close(child->socket);
    *child = (Child){.socket = -1};
    return packet.result;
}

Pause spawner_look_for_pause(Spawner *spawner, const Child *child) {
    Packet packet = {.pid = child->pid, .only_looks = true};
    ask(spawner, &packet);
    return (Pause)packet.result;
}
