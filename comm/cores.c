#include "comm/cores.h"

#include "base/files.h"
#include "base/integers.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

cpu_set_t cores_allowed(void) {
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0)
        return mask;
    // The host has more cores than a mask holds.
    CPU_ZERO(&mask);
    for (long core = 0; core < SMALLER(sysconf(_SC_NPROCESSORS_ONLN), CPU_SETSIZE); core++)
        CPU_SET(core, &mask);
    return mask;
}

int cores_share(const cpu_set_t *masks, int count, int mine, double quota) {
    double share = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &masks[mine]))
            continue;
        int users = 0;
        for (int rank = 0; rank < count; rank++)
            users += CPU_ISSET(core, &masks[rank]) != 0;
        share += 1.0 / users;
    }
    int whole = (int)(SMALLER(share, quota / count) + 1e-6); // six thirds must make two
    return LARGER(whole, 1);
}

// The file holds "<time> <period>", or "max <period>".
double cores_quota(void) {
    Buffer text = {0};
    Error unlimited;
    double time = 0, period = 0;
    if (file_read("/sys/fs/cgroup/cpu.max", &text, &unlimited)) {
        char *rest;
        time = strtod(buffer_text(&text), &rest);
        period = strtod(rest, NULL);
    }
    buffer_free(&text);
    return time > 0 && period > 0 ? time / period : INFINITY;
}
