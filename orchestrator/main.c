#include "base/fail.h"
#include "base/log.h"
#include "orchestrator/cli/usage.h"
#include "orchestrator/supervisor/arguments.h"
#include "orchestrator/supervisor/mpirun.h"

#include <string.h>

static bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static int run_command(const CommandRow *command, int argc, char **argv) {
    Words arguments = arguments_recover(argv);
    int status = command->run(argc, arguments.items);
    words_free(&arguments);
    return status;
}

static int dispatch(const CommandRow *command, int argc, char **argv) {
    bool wants_help = false;
    for (int i = 2; i < argc && strcmp(argv[i], "--") != 0; i++)
        wants_help |= asks_for_help(argv[i]);
    if (!wants_help && argc - 2 >= command->least_arguments)
        return run_command(command, argc, argv);
    usage_print_command(wants_help ? stdout : stderr, command);
    return wants_help ? EXIT_DONE : EXIT_BAD_INPUT;
}

static int help(const char *topic) {
    const CommandRow *command = topic ? usage_find(topic) : NULL;
    if (command)
        usage_print_command(stdout, command);
    else
        usage_print(stdout);
    return EXIT_DONE;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    const CommandRow *command = usage_find(name);
    if (command)
        return dispatch(command, argc, argv);
    if (strcmp(name, "--version") == 0) {
        puts("baton " BATON_VERSION);
        return EXIT_DONE;
    }
    if (argc > 2 && strcmp(name, MPIRUN_DAEMON_OPTION) == 0)
        mpirun_become_daemon(argv + 2);
    if (asks_for_help(name) || strcmp(name, "help") == 0)
        return help(argv[2]);
    if (argc > 1)
        log_info("baton: there is no command \"%s\"\n", name);
    usage_print(stderr);
    return EXIT_BAD_INPUT;
}
