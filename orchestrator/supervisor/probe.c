#include "orchestrator/supervisor/probe.h"

#include "base/clock.h"
#include "base/integers.h"
#include "orchestrator/supervisor/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { AT_ONCE = 32 };

static void probe_some(Host *hosts, size_t count, double patience, int output, json_t *lost) {
    pid_t launchers[AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        Launch launch = {1, {&hosts[i], 1}, (char *[]){"--version", NULL}};
        launchers[i] = launcher_start(&launch, output);
    }
    double deadline = clock_now() + patience;
    for (size_t i = 0; i < count; i++) {
        while (!launcher_has_ended(launchers[i]) && clock_now() < deadline)
            clock_sleep(0.05);
    }
    for (size_t i = 0; i < count; i++)
        kill(launchers[i], SIGTERM);
    for (size_t i = 0; i < count; i++)
        if (launcher_finish(launchers[i]) != EXIT_DONE)
            json_object_set_new(lost, hosts[i].name, json_true());
}

json_t *probe_hosts(const HostList *hosts, double patience) {
    json_t *lost = json_object();
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nothing < 0)
        fatal("cannot open /dev/null: %s", strerror(errno));
    for (size_t first = 0; first < hosts->count; first += AT_ONCE) {
        size_t count = SMALLER(hosts->count - first, (size_t)AT_ONCE);
        Host some[AT_ONCE];
        for (size_t i = 0; i < count; i++) {
            some[i] = hosts->items[first + i];
            some[i].slots = 1;
        }
        probe_some(some, count, patience, nothing, lost);
    }
    close(nothing);
    return lost;
}
