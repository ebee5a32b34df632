#include "orchestrator/cli/status_table.h"

#include "base/integers.h"
#include "base/memory.h"

#include <string.h>

enum { MAX_COLUMNS = 8 };

// Its rows are lines of `cells`, in which a tab ends each cell but the last.
static void align(Buffer *cells, Buffer *out) {
    size_t widths[MAX_COLUMNS] = {0};
    buffer_append_text(out, cells->size ? "\n" : "");
    for (int pass = 0; pass < 2; pass++) {
        int column = 0;
        for (const char *at = buffer_text(cells); *at;) {
            size_t size = strcspn(at, "\t\n");
            bool is_last = at[size] == '\n';
            widths[column] = LARGER(widths[column], size);
            if (pass == 1)
                buffer_format(out, "%-*.*s%s", is_last ? 0 : (int)widths[column], (int)size, at,
                              is_last ? "\n" : "  ");
            column = is_last ? 0 : column + 1;
            at += size + 1;
        }
    }
    buffer_free(cells);
}

// A tab or a line feed would end its cell.
static void append_plain(Buffer *out, const char *text) {
    for (; *text; text++)
        buffer_append(out, *text == '\t' || *text == '\n' ? " " : text, 1);
}

// Runs of numbers in a list become ranges, as in "0-3, 8".
static void append_value(Buffer *out, const json_t *value) {
    if (json_is_string(value))
        append_plain(out, json_string_value(value));
    else if (json_is_integer(value))
        buffer_format(out, "%lld", json_integer_value(value));
    else if (json_is_boolean(value))
        buffer_append_text(out, json_is_true(value) ? "yes" : "no");
    else if (json_is_real(value))
        buffer_format(out, json_real_value(value) < 1000 ? "%.4g" : "%.0f", json_real_value(value));
    else if (json_array_size(value) == 0)
        buffer_append_text(out, "-");
    for (size_t first = 0, last; first < json_array_size(value); first = last + 1) {
        for (last = first; json_is_integer(json_array_get(value, last + 1)) &&
                           json_integer_value(json_array_get(value, last + 1)) - 1 ==
                               json_integer_value(json_array_get(value, last));)
            last++;
        buffer_append_text(out, first ? ", " : "");
        append_value(out, json_array_get(value, first));
        if (last > first)
            buffer_format(out, "-%lld", json_integer_value(json_array_get(value, last)));
    }
}

static void append_row(Buffer *cells, const json_t *object, const char *const *keys) {
    for (; *keys; keys++) {
        append_value(cells, json_object_get(object, *keys));
        buffer_append_text(cells, keys[1] ? "\t" : "\n");
    }
}

void status_table_of_placement(const json_t *placement, Buffer *out) {
    Buffer cells = {0};
    buffer_append_text(&cells,
                       json_object_size(placement) ? "ROLE\tTP\tDP\tCP\tSHARDED\tDEVICE\tRANKS\n" : "");
    const char *role;
    json_t *pool;
    json_object_foreach((json_t *)placement, role, pool) {
        append_plain(&cells, role);
        buffer_append_text(&cells, "\t");
        append_row(&cells, pool,
                   (const char *[]){"tp", "dp", "cp", "shard_weights", "device", "ranks", NULL});
    }
    align(&cells, out);
}

static void table_of_ranks(const json_t *ranks, Buffer *out) {
    Buffer cells = {0};
    buffer_append_text(&cells, json_array_size(ranks) ? "RANK\tHOST\tPID\tPHASE\tROLES\n" : "");
    for (size_t i = 0; i < json_array_size(ranks); i++)
        append_row(&cells, json_array_get(ranks, i),
                   (const char *[]){"rank", "host", "pid", "phase", "roles", NULL});
    align(&cells, out);
}

static void table_of_metrics(const json_t *metrics, Buffer *out) {
    static const char *const keys[] = {"reward/mean", "loss",      "kl",           "entropy",
                                       "length/mean", "time/step", "weights_hash", NULL};
    Buffer cells = {0};
    if (json_is_object(metrics)) {
        buffer_append_text(&cells, "REWARD\tLOSS\tKL\tENTROPY\tLENGTH\tSECONDS\tWEIGHTS HASH\n");
        append_row(&cells, metrics, keys);
    }
    align(&cells, out);
}

static void append_field(Buffer *out, const char *label, const json_t *status, const char *key) {
    const json_t *value = json_object_get(status, key);
    if (!value || json_is_null(value))
        return;
    buffer_append_text(out, label);
    append_value(out, value);
}

void status_table(const char *run, const json_t *status, Buffer *out) {
    append_plain(out, run);
    append_field(out, ": ", status, "state");
    append_field(out, ", after step ", status, "step");
    append_field(out, " of ", status, "steps");
    append_field(out, ", in ", status, "phase");
    append_field(out, "; the newest checkpoint is of step ", status, "checkpoint");
    buffer_append_text(out,
                       json_is_integer(json_object_get(status, "checkpoint")) ? "\n" : "; no checkpoint\n");
    append_field(out, "The cause: ", status, "cause");
    buffer_append_text(out, json_object_get(status, "cause") ? "\n" : "");
    table_of_metrics(json_object_get(status, "metrics"), out);
    status_table_of_placement(json_object_get(status, "placement"), out);
    table_of_ranks(json_object_get(status, "ranks"), out);
}
