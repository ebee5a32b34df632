#include "orchestrator/controller/reporting/progress.h"

#include "base/log.h"
#include "orchestrator/controller/reporting/metric.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

// A rank writes to a pipe of mpirun, so `baton run` says whether there is a terminal behind that.
Progress progress_create(int32_t steps) {
    return (Progress){steps, .rewrites_line = isatty(STDERR_FILENO) || getenv("BATON_TERMINAL")};
}

static void append_duration(Buffer *out, double seconds) {
    long whole = (long)(seconds + 0.5);
    if (whole >= 3600)
        buffer_format(out, "%ldh%02ldm", whole / 3600, whole / 60 % 60);
    else
        buffer_format(out, "%ldm%02lds", whole / 60, whole % 60);
}

// The reward, or in a job that has none, the figure that should fall.
static void append_headline(Buffer *out, const json_t *metrics, const char *prefix) {
    static const char *const figures[][2] = {
        {"reward/mean", "reward"}, {"teacher/kl", "KL to the teacher"}, {"loss", "loss"}};
    for (size_t i = 0; i < LENGTH(figures); i++) {
        char *name = string_format("%s%s", prefix, figures[i][0]);
        double value = metric_value(metrics, name);
        free(name);
        if (!isnan(value)) {
            buffer_format(out, "%s %.3f", figures[i][1], value);
            return;
        }
    }
    buffer_append_text(out, "no reward");
}

void progress_step(Progress *progress, const json_t *metrics) {
    const double memory = 0.8, pause = progress->rewrites_line ? 0.1 : 2;
    int32_t step = (int32_t)metric_value(metrics, "step");
    double seconds = metric_value(metrics, "time/step");
    bool is_first = progress->seconds_a_step == 0;
    progress->seconds_a_step =
        is_first ? seconds : memory * progress->seconds_a_step + (1 - memory) * seconds;
    progress->seconds_unshown += seconds;
    if (!is_first && step < progress->steps && progress->seconds_unshown < pause)
        return;
    progress->seconds_unshown = 0;
    Buffer line = {0};
    buffer_format(&line, "step %d/%d  ", step, progress->steps);
    append_headline(&line, metrics, "");
    buffer_format(&line, "  length %.1f  %.0f tokens/s  ", metric_value(metrics, "length/mean"),
                  metric_value(metrics, "tokens_per_second"));
    append_duration(&line, (progress->steps - step) * progress->seconds_a_step);
    buffer_append_text(&line, " left");
    if (progress->rewrites_line)
        log_status(line.data, step == progress->steps);
    else
        log_info("%s", line.data);
    buffer_free(&line);
}

void progress_evaluation(const json_t *metrics) {
    static const char prefix[] = "eval/rewards/";
    Buffer parts = {0};
    int count = 0;
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)metrics, key, value) {
        if (strncmp(key, prefix, strlen(prefix)) == 0)
            buffer_format(&parts, "%s%s %.3f", count++ ? ", " : "  (", key + strlen(prefix),
                          json_number_value(value));
    }
    buffer_append_text(&parts, ")");

    Buffer headline = {0};
    append_headline(&headline, metrics, "eval/");
    log_info("evaluation at step %.0f: %s%s", metric_value(metrics, "step"), headline.data,
             count > 1 ? parts.data : "");
    buffer_free(&headline);
    buffer_free(&parts);
}

// A model's text may hold anything, so it is quoted in ASCII, and only its end is shown.
static void show_text(const char *label, const char *text, size_t size, const char *remark) {
    const size_t most = 160;
    size_t start = size > most ? size - most : 0;
    while (start < size && (text[start] & 0xc0) == 0x80)
        start++;
    json_t *string = json_stringn(text + start, size - start);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    log_info("  %-7s %s%s%s", label, start > 0 ? "..." : "", quoted, remark);
    free(quoted);
    json_decref(string);
}

static void show_completion(const char *label, const EpisodeBatch *batch, int32_t episode) {
    Buffer text = batch_completion(batch, episode);
    char *remark = string_format("  (reward %.2f)", batch->episodes[episode].reward);
    show_text(label, buffer_text(&text), text.size, remark);
    buffer_free(&text);
    free(remark);
}

void progress_compare(const EpisodeBatch *before, const EpisodeBatch *after) {
    enum { SHOWN = 4 };
    log_info("\nsamples from before and after training:");
    for (int32_t i = 0; i < SMALLER(before->prompt_count, SHOWN); i++) {
        const char *prompt = before->groups[i]->prompt.text;
        show_text("prompt", prompt, strlen(prompt), "");
        show_completion("before", before, i * before->group);
        show_completion("after", after, i * after->group);
        log_info("%s", "");
    }
}
