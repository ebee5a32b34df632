#include "base/log.h"
#include "orchestrator/cli/commands.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/spec/json_schema.h"
#include "orchestrator/spec/settings_docs.h"

#include <stdio.h>

int command_settings(int argc, char **argv) {
    Option options[] = {{"--schema", .is_flag = true}, {0}};
    Error error;
    if (!options_parse(argc, argv, options, &(Operands){0}, &error))
        return log_bad_input(&error);
    if (!options[0].value) {
        Buffer page = {0};
        job_write_reference(&page);
        fputs(buffer_text(&page), stdout);
        buffer_free(&page);
        return EXIT_DONE;
    }
    json_t *schema = job_json_schema();
    json_dumpf(schema, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(schema);
    return EXIT_DONE;
}
