#include "orchestrator/monitor/page.h"

#include "orchestrator/monitor/page_data.h"

#include <string.h>

// From cmake/EmbedPage.cmake: what comes before the data, and after it.
extern const unsigned char page_head[], page_tail[];

// In JSON a "<" can only be within a string, where it has another spelling. Without it no element can end.
static int append_without_tags(const char *text, size_t size, void *out) {
    for (const char *tag; (tag = memchr(text, '<', size)); text = tag + 1) {
        buffer_append(out, text, (size_t)(tag - text));
        buffer_append_text(out, "\\u003c");
        size -= (size_t)(tag + 1 - text);
    }
    buffer_append(out, text, size);
    return 0;
}

void page_write_data(json_t *data, Buffer *out) {
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(6);
    REQUIRE(json_dump_callback(data, append_without_tags, out, flags) == 0);
    json_decref(data);
}

static void write_page(json_t *data, Buffer *out) {
    buffer_append_text(out, (const char *)page_head);
    page_write_data(data, out);
    buffer_append_text(out, (const char *)page_tail);
}

void page_write_live(Buffer *out) {
    write_page(json_null(), out);
}

void page_write_report(const RunView *run, Buffer *out) {
    enum { MIB = 1 << 20 };
    write_page(json_pack("{s:o, s:o, s:o, s:o, s:o}", "run", page_data_run(run), "curves",
                         page_data_curves(run, 0), "samples",
                         page_data_samples(run, (SampleWish){LOG_SAMPLES, 0, INT32_MAX, 12 * MIB}),
                         "eval_samples",
                         page_data_samples(run, (SampleWish){LOG_EVAL_SAMPLES, 0, INT32_MAX, 4 * MIB}),
                         "timeline", page_data_timeline(run, 8 * MIB)),
               out);
}
