#include "orchestrator/supervisor/arguments.h"

#include "base/redact.h"
#include "orchestrator/spec/secrets.h"

#include <string.h>

static char *variable_of(size_t index) {
    return string_format("BATON_ARGUMENT_%zu", index);
}

Words arguments_conceal(char *const *arguments) {
    Words shown = {0};
    for (size_t i = 0; arguments[i]; i++) {
        const char *argument = arguments[i];
        if (!override_may_hold_secret(argument)) {
            PUSH(&shown, string_clone(argument));
            continue;
        }
        char *variable = variable_of(i + 1);
        setenv(variable, argument, true);
        PUSH(&shown, string_format("%.*s=" REDACTED, (int)strcspn(argument, "=:"), argument));
        free(variable);
    }
    return shown;
}

Words arguments_recover(char **arguments) {
    Words whole = {0};
    for (size_t i = 0; arguments[i]; i++) {
        char *variable = variable_of(i), *value = arguments[i] + strcspn(arguments[i], "=:");
        const char *concealed = strcmp(value, "=" REDACTED) == 0 ? getenv(variable) : NULL;
        words_add(&whole, concealed ? concealed : arguments[i], NULL);
        if (!concealed && *value && override_may_hold_secret(arguments[i]))
            memset(value + 1, '*', strlen(value + 1));
        unsetenv(variable); // the user's rewards need not inherit it
        free(variable);
    }
    return whole;
}
