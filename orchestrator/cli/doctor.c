#include "base/log.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "orchestrator/cli/commands.h"
#include "orchestrator/cli/doctor/checks.h"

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

static Health examine(const char *name, Health (*check)(Finding *finding)) {
    static const char *const words[] = {
        [HEALTH_GOOD] = "ok", [HEALTH_LIMITED] = "limited", [HEALTH_BROKEN] = "BROKEN"};
    Finding finding = {0};
    Health health = check(&finding);
    printf("%-8s %-7s ", name, words[health]);
    print_indented(buffer_text(&finding.state));
    if (finding.remedy.size > 0) {
        printf("%*sTo mend it: ", INDENT, "");
        print_indented(finding.remedy.data);
    }
    fflush(stdout);
    buffer_free(&finding.state);
    buffer_free(&finding.remedy);
    return health;
}

int command_doctor(int argc, char **argv) {
    static const struct {
        const char *name;
        Health (*check)(Finding *finding);
    } checks[] = {{"MPI", check_mpi},   {"Binding", check_binding}, {"GPUs", check_gpus},
                  {"NCCL", check_nccl}, {"Sandbox", check_sandbox}, {"Python", check_python}};
    if (argc > 2) {
        log_info("baton: unexpected argument \"%s\": `baton doctor` takes none", argv[2]);
        return EXIT_BAD_INPUT;
    }
    bool is_broken = false;
    for (size_t i = 0; i < LENGTH(checks); i++)
        is_broken |= examine(checks[i].name, checks[i].check) == HEALTH_BROKEN;
    return is_broken ? EXIT_FAILED : EXIT_DONE;
}
