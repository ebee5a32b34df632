#include "envs/sandbox/process.h"

#include "base/clock.h"
#include "base/integers.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// A child's exit usually closes its pipes. These are for when it does not.
enum { GLANCE_MILLISECONDS = 100, DYING_SECONDS = 2 };

typedef struct {
    int theirs[CHANNELS];
    struct pollfd ours[CHANNELS]; // -1 for an input, or once closed
} Channels;

static bool is_output(int channel) {
    return channel == CHANNEL_OUTPUT || channel == CHANNEL_ERRORS || channel == CHANNEL_REPORT;
}

// An input is a file in memory, so that writing it never waits for the child.
static bool open_channel(Channels *channels, int channel, TextSpan input) {
    if (!is_output(channel)) {
        int file = channels->theirs[channel] = memfd_create("input", MFD_CLOEXEC);
        return file >= 0 && (input.start == input.end ||
                             pwrite(file, input.start, span_size(input), 0) == (ssize_t)span_size(input));
    }
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    channels->ours[channel].fd = ends[0];
    channels->theirs[channel] = ends[1];
    return true;
}

static void close_once(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static bool adopt_channels(Channels *channels) {
    for (int i = 0; i < CHANNELS; i++)
        if ((channels->theirs[i] = fcntl(channels->theirs[i], F_DUPFD, CHANNELS)) < 0)
            return false;
    for (int i = 0; i < CHANNELS; i++)
        if (dup2(channels->theirs[i], i) < 0)
            return false;
    closefrom(CHANNELS);
    return true;
}

// If the host runs out of memory, the kernel should end this and not a rank.
static void volunteer_for_oom_killer(void) {
    int file = open("/proc/self/oom_score_adj", O_WRONLY);
    if (file >= 0) {
        dprintf(file, "1000");
        close(file);
    }
}

static bool become(uid_t user) {
    return user == 0 || (setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
}

__attribute__((noreturn)) static void run_child(const Command *command, Channels *channels, pid_t parent) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    volunteer_for_oom_killer();
    if (adopt_channels(channels) && setsid() >= 0 && become(command->user) &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        (!command->folder || chdir(command->folder) == 0))
        execvpe(command->words[0], command->words, command->environment);
    dprintf(CHANNEL_ERRORS, "%s: cannot run: %s\n", command->words[0], strerror(errno));
    _exit(127);
}

// Waits a moment for output, and says whether any channel is still open.
static bool collect(Channels *channels, size_t limit, Outcome *outcome) {
    bool open = false;
    poll(channels->ours, CHANNELS, GLANCE_MILLISECONDS);
    for (int i = 0; i < CHANNELS; i++) {
        struct pollfd *channel = &channels->ours[i];
        if (channel->fd >= 0 && channel->revents) {
            char bytes[1 << 16];
            ssize_t size = read(channel->fd, bytes, sizeof bytes);
            size_t room = limit - outcome->outputs[i].size;
            if (size > 0) {
                buffer_append(&outcome->outputs[i], bytes, SMALLER((size_t)size, room));
                outcome->overflowed |= (size_t)size > room;
            } else if (size == 0 || errno != EINTR) {
                close_once(&channel->fd);
            }
        }
        channel->revents = 0;
        open |= channel->fd >= 0;
    }
    return open;
}

// It stays a zombie, so that its id cannot be another's when its group is killed.
static bool has_exited(pid_t child) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

static void supervise(pid_t child, const Command *command, Channels *channels, Outcome *outcome) {
    bool open = true;
    while (!has_exited(child) && !outcome->overflowed && !(outcome->late = clock_now() > command->deadline)) {
        if (open)
            open = collect(channels, command->max_output, outcome);
        else
            clock_sleep(0.002);
    }
    kill(child, SIGKILL); // it may not have its own group yet
    kill(-child, SIGKILL);
    for (double end = clock_now() + DYING_SECONDS; open && clock_now() < end;)
        open = collect(channels, command->max_output, outcome);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    outcome->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool process_run(const Command *command, Outcome *outcome, Error *error) {
    *outcome = (Outcome){0};
    Channels channels;
    bool ok = true;
    for (int i = 0; i < CHANNELS; i++) {
        channels.theirs[i] = -1;
        channels.ours[i] = (struct pollfd){-1, POLLIN};
        ok = ok && open_channel(&channels, i, command->inputs[i]);
    }
    pid_t parent = getpid(), child = ok ? fork() : -1;
    if (child == 0)
        run_child(command, &channels, parent);
    if (child < 0)
        error_format(error, "%s: cannot start: %s", command->words[0], strerror(errno));
    for (int i = 0; i < CHANNELS; i++)
        close_once(&channels.theirs[i]);
    if (child > 0)
        supervise(child, command, &channels, outcome);
    for (int i = 0; i < CHANNELS; i++)
        close_once(&channels.ours[i].fd);
    return child > 0;
}

void outcome_free(Outcome *outcome) {
    for (int i = 0; i < CHANNELS; i++)
        buffer_free(&outcome->outputs[i]);
}
