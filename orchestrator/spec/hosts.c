#include "orchestrator/spec/hosts.h"

#include <string.h>

enum { MAX_SLOTS = 1024, MAX_HOSTS = 1 << 16 };

// A name ends up among the arguments of ssh, so it may not look like an option or hold a shell's syntax.
static bool parse_host(Host *host, const char *text, Error *error) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    const char *rest = text + length;
    if (length == 0 || length >= sizeof host->name || text[0] == '-' || (*rest && *rest != ':'))
        return error_set(error, "\"%.80s\" is not a host: write NAME or NAME:RANKS", text);
    *host = (Host){.slots = JOB_AUTO};
    memcpy(host->name, text, length);
    if (!*rest)
        return true;
    long slots = rest[1 + strspn(rest + 1, "0123456789")] ? 0 : strtol(rest + 1, NULL, 10);
    if (slots < 1 || slots > MAX_SLOTS)
        return error_set(error, "the ranks of the host %s must be 1 to %d", host->name, MAX_SLOTS);
    host->slots = (int32_t)slots;
    return true;
}

static bool add_host(HostList *hosts, const char *text, Error *error) {
    Host host;
    if (!parse_host(&host, text, error))
        return false;
    if (hosts->count == MAX_HOSTS)
        return error_set(error, "a job has at most %d hosts", MAX_HOSTS);
    for (size_t i = 0; i < hosts->count; i++)
        if (strcmp(hosts->items[i].name, host.name) == 0)
            return error_set(error, "the host %s is listed twice", host.name);
    PUSH(hosts, host);
    return true;
}

bool hosts_parse(HostList *hosts, const char *text, Error *error) {
    char *copy = string_clone(text), *rest = copy;
    bool ok = true;
    while (ok && rest)
        ok = add_host(hosts, strsep(&rest, ","), error);
    free(copy);
    return ok;
}

bool hosts_of_job(HostList *hosts, const Job *job, Error *error) {
    for (int32_t i = 0; i < job->hosts.count; i++)
        if (!hosts_parse(hosts, job->hosts.items[i], error))
            return false;
    return true;
}

bool hosts_check_room(const HostList *hosts, int32_t ranks, Error *error) {
    int32_t slots = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        if (hosts->items[i].slots == JOB_AUTO)
            return true;
        slots += hosts->items[i].slots;
    }
    return hosts->count == 0 || ranks <= slots ||
           error_set(error, "%d ranks are needed, and the hosts take only %d", ranks, slots);
}
