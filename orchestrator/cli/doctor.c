#include "base/log.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "orchestrator/cli/commands.h"
#include "orchestrator/cli/doctor/links.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/spec/hosts.h"

#include <string.h>

enum { INDENT = 17 };

static void print_indented(const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        Visible visible = terminal_next(text, (size_t)(end - text));
        printf("%s%*s", visible.text, *text == '\n' ? INDENT + 2 : 0, "");
        text += visible.taken;
    }
    putchar('\n');
}

// Takes the finding, and says whether it is broken.
static bool report(const char *name, Health health, Finding *finding) {
    static const char *const words[] = {
        [HEALTH_GOOD] = "ok", [HEALTH_LIMITED] = "limited", [HEALTH_BROKEN] = "BROKEN"};
    printf("%-8s %-7s ", name, words[health]);
    print_indented(buffer_text(&finding->state));
    if (finding->remedy.size > 0) {
        printf("%*sTo mend it: ", INDENT, "");
        print_indented(finding->remedy.data);
    }
    fflush(stdout);
    buffer_free(&finding->state);
    buffer_free(&finding->remedy);
    return health == HEALTH_BROKEN;
}

static bool check_list(const char *hosts, Error *error) {
    HostList list = {0};
    bool ok = !hosts || hosts_parse(&list, hosts, error);
    free(list.items);
    return ok;
}

int command_doctor(int argc, char **argv) {
    static const struct {
        const char *name;
        Health (*check)(Finding *finding);
    } checks[] = {{"MPI", check_mpi},   {"Binding", check_binding}, {"GPUs", check_gpus},
                  {"NCCL", check_nccl}, {"Sandbox", check_sandbox}, {"Python", check_python}};
    enum { HOSTS, LINKS };
    Option options[] = {{"--hosts"}, {"--links", .is_flag = true}, {0}};
    Error error;
    if (!options_parse(argc, argv, options, &(Operands){0}, &error) ||
        !check_list(options[HOSTS].value, &error))
        return log_bad_input(&error);
    if (options[LINKS].value)
        return links_measure(options[HOSTS].value);
    bool is_broken = false;
    Finding finding = {0};
    for (size_t i = 0; i < LENGTH(checks); i++)
        is_broken |= report(checks[i].name, checks[i].check(&finding), &finding);
    is_broken |= report("Links", check_links(&finding, options[HOSTS].value), &finding);
    return is_broken ? EXIT_FAILED : EXIT_DONE;
}
