#include "base/log.h"
#include "orchestrator/cli/commands.h"
#include "orchestrator/spec/json_schema.h"
#include "orchestrator/spec/reference.h"

#include <stdio.h>
#include <string.h>

int command_settings(int argc, char **argv) {
    if (argc == 2) {
        Buffer page = {0};
        job_write_reference(&page);
        fputs(buffer_text(&page), stdout);
        buffer_free(&page);
        return EXIT_DONE;
    }
    bool is_known = strcmp(argv[2], "--schema") == 0;
    if (!is_known || argc > 3) {
        log_info("baton: unexpected argument \"%s\": see `baton settings --help`", argv[2 + is_known]);
        return EXIT_BAD_INPUT;
    }
    json_t *schema = job_json_schema();
    json_dumpf(schema, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(schema);
    return EXIT_DONE;
}
