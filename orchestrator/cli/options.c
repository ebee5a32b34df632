#include "orchestrator/cli/options.h"

#include "base/buffer.h"

#include <string.h>

static Option *find_option(Option *options, const char *argument) {
    size_t length = strcspn(argument, "=");
    for (Option *option = options; option && option->name; option++)
        if (strlen(option->name) == length && strncmp(option->name, argument, length) == 0)
            return option->is_flag && argument[length] ? NULL : option;
    return NULL;
}

static bool find_choice(Option *option, Error *error) {
    const char *const *choices = option->choices;
    for (option->choice = 0; choices[option->choice]; option->choice++)
        if (strcmp(choices[option->choice], option->value) == 0)
            return true;
    Buffer list = {0};
    for (int i = 0; choices[i]; i++)
        buffer_format(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    error_format(error, "%s takes %s, not \"%s\"", option->name, buffer_text(&list), option->value);
    buffer_free(&list);
    return false;
}

static bool take_arguments(int argc, char **argv, Option *options, Operands *operands, Error *error) {
    for (int at = 2; at < argc; at++) {
        char *argument = argv[at], *equals = strchr(argument, '=');
        Option *option = find_option(options, argument);
        if (option) {
            option->value = option->is_flag ? option->name : equals ? equals + 1 : argv[++at];
            if (!option->value || !*option->value)
                return error_set(error, "%s needs a value", option->name);
        } else if (*argument != '-' && operands->count < operands->most) {
            argv[at] = operands->items[operands->count];
            operands->items[operands->count++] = argument;
        } else {
            return error_set(error, "unexpected argument \"%s\"", argument);
        }
    }
    for (const Option *option = options; option && option->name; option++)
        if (option->is_needed && !option->value)
            return error_set(error, "%s is needed", option->name);
    return operands->count >= operands->least || error_set(error, "%s", operands->needed);
}

bool options_parse(int argc, char **argv, Option *options, Operands *operands, Error *error) {
    operands->items = argv + 2;
    if (!take_arguments(argc, argv, options, operands, error))
        return error_set(error, "%s: see `baton %s --help`", error->message, argv[1]);
    for (Option *option = options; option && option->name; option++)
        if (option->choices && option->value && !find_choice(option, error))
            return false;
    return true;
}
