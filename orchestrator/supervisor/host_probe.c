#include "orchestrator/supervisor/host_probe.h"

#include "base/clock.h"
#include "base/integers.h"
#include "orchestrator/supervisor/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { AT_ONCE = 32 };

static void probe_batch(const Host *hosts, size_t count, double patience, int output, json_t *lost) {
    pid_t launchers[AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        Host host = hosts[i];
        host.slots = 1;
        launchers[i] = launcher_start(&(Launch){1, {&host, 1}, (char *[]){"--version", NULL}}, output);
    }
    double deadline = clock_now() + patience;
    for (size_t i = 0; i < count; i++) {
        while (!launcher_has_ended(launchers[i]) && clock_now() < deadline)
            clock_sleep(0.05);
        kill(launchers[i], SIGTERM);
    }
    for (size_t i = 0; i < count; i++)
        if (launcher_finish(launchers[i]) != EXIT_DONE)
            json_object_set_new(lost, hosts[i].name, json_true());
}

json_t *host_probe(const HostList *hosts, double patience) {
    json_t *lost = json_object();
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nothing < 0)
        fatal("cannot open /dev/null: %s", strerror(errno));
    for (size_t at = 0; at < hosts->count; at += AT_ONCE)
        probe_batch(hosts->items + at, SMALLER(hosts->count - at, (size_t)AT_ONCE), patience, nothing, lost);
    close(nothing);
    return lost;
}
