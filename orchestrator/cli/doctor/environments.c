// What some rewards and tools need.
#include "base/python.h"
#include "envs/sandbox/sandbox.h"
#include "orchestrator/cli/doctor/checks.h"

#include <string.h>

// Its error names the remedy.
Health check_sandbox(Finding *finding) {
    Error error;
    if (sandbox_check(NULL, &error))
        return found(finding, HEALTH_GOOD, "bubblewrap ran a program within its limits", "");
    return found(finding, HEALTH_LIMITED, "the `code` reward and tool will be refused", error.message);
}

Health check_python(Finding *finding) {
    const double patience = 60;
    Error error;
    Buffer report = {0};
    bool works = python_run(NULL, "baton.doctor", NULL, patience, &report, &error);
    const char *text = buffer_text(&report), *remedy = text + strcspn(text, "\n");
    Health health = works && !*remedy ? HEALTH_GOOD : HEALTH_LIMITED;
    if (works) {
        buffer_append(&finding->state, text, (size_t)(remedy - text));
        buffer_append_text(&finding->remedy, *remedy ? remedy + 1 : "");
    } else {
        buffer_format(&finding->state, "Python rewards, tools and Parquet will be refused: %s",
                      error.message);
        found(finding, health, "", "Activate an environment with Python 3.10 or later, or set BATON_PYTHON.");
    }
    buffer_free(&report);
    return health;
}
