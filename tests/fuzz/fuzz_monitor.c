// What the page, the sinks and the exporting commands read. Parts: metrics.jsonl, samples.jsonl, eval.jsonl,
// launches.jsonl, a rank's trace, and a request's path, Host, `from` and `to`.
#include "orchestrator/monitor/page.h"
#include "orchestrator/monitor/perfetto.h"
#include "orchestrator/monitor/prometheus.h"
#include "orchestrator/monitor/site.h"
#include "orchestrator/monitor/spans.h"
#include "orchestrator/monitor/table.h"
#include "orchestrator/monitor/tensorboard.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void print_table(const RunView *run, LogFile log, void (*print)(LogReader *log, FILE *out)) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    REQUIRE(out);
    LogReader reader = run_view_log(run, log);
    print(&reader, out);
    log_reader_close(&reader);
    fclose(out);
    REQUIRE(strlen(text) == size && !strpbrk(text, "\033\r\a\b") && !strstr(text, "\xc2\x9b"));
    free(text);
}

static void check_data(const RunView *run, const char *part, int64_t most_bytes) {
    Buffer text = {0};
    REQUIRE(page_write_part(run, part, (PageQuery){0, INT32_MAX, most_bytes}, &text));
    REQUIRE(!memchr(text.data, '<', text.size));
    buffer_free(&text);
}

static void export_all(const RunView *run) {
    print_table(run, LOG_METRICS, table_write_csv);
    print_table(run, LOG_SAMPLES, table_write_csv);
    print_table(run, LOG_SAMPLES, table_write_jsonl);

    Buffer text = {0};
    prometheus_describe(run, &text);
    for (const char *line = text.data; *line; line = strchr(line, '\n') + 1)
        REQUIRE(strncmp(line, "baton_", strlen("baton_")) == 0 ||
                strncmp(line, "# TYPE ", strlen("# TYPE ")) == 0);
    buffer_free(&text);

    int ended = open("/dev/null", O_RDONLY | O_CLOEXEC);
    REQUIRE(ended >= 0 && tensorboard_follow(run, ended, &(Error){0}));
    close(ended);

    check_data(run, "run", 0);
    check_data(run, "curves", 0);
    check_data(run, "samples", 128);
    if (spans_rank_count(run) > 4) // more would only be slow
        return;
    check_data(run, "timeline", 512);
    FILE *nowhere = fopen("/dev/null", "we");
    REQUIRE(nowhere);
    perfetto_write(run, nowhere);
    fclose(nowhere);
}

static void ask(const RunView *run, FuzzBytes bytes) {
    char *text = fuzz_text(bytes), *rest = text;
    SiteRequest request = {"GET", strsep(&rest, "\n")};
    request.host = strsep(&rest, "\n");
    request.from = strsep(&rest, "\n");
    request.to = strsep(&rest, "\n");
    SiteAnswer answer = site_answer(&(Site){run, true, "00000000000000000000000000000000"}, &request);
    REQUIRE(answer.media_type && answer.body.size > 0);
    buffer_free(&answer.body);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const files[] = {"metrics.jsonl", "samples.jsonl", "eval.jsonl", "logs/launches.jsonl",
                                        "logs/trace/rank-0.calls.jsonl"};
    FuzzBytes rest = fuzz_bytes(data, size);
    for (size_t i = 0; i < LENGTH(files); i++)
        fuzz_write_optional(files[i], fuzz_part(&rest));
    RunView run = run_view_create(fuzz_folder(), 3);
    export_all(&run);
    ask(&run, rest);
    run_view_free(&run);
    return 0;
}
