// tool_rows FILE [KEY...] prints a data file's hash, and then each row as a line of JSON.
#include "base/log.h"
#include "orchestrator/data/data_file.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    Error error;
    Dataset *dataset = data_file_open(argv[1], NULL, (const char *const *)argv + 2, &error);
    if (!dataset)
        return log_bad_input(&error);
    printf("\"%016" PRIx64 "\"\n", dataset_hash(dataset));
    for (int64_t i = 0; i < dataset_count(dataset); i++) {
        json_t *row = dataset_row(dataset, i, &error);
        if (!row) {
            dataset_close(dataset);
            return log_bad_input(&error);
        }
        json_dumpf(row, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(row);
    }
    dataset_close(dataset);
    return EXIT_DONE;
}
