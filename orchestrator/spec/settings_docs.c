#include "orchestrator/spec/settings_docs.h"

#include "orchestrator/spec/node_read.h"

#include <string.h>

static void describe_number(const Setting *setting, const char *noun, Buffer *out) {
    if (setting->max == 0)
        buffer_format(out, "%s %s %.10g", noun, setting->above_min ? "above" : "from", setting->min);
    else
        buffer_format(out, "%s in %c%.10g, %.10g%c", noun, setting->above_min ? '(' : '[', setting->min,
                      setting->max, setting->below_max ? ')' : ']');
    if (setting->word)
        buffer_format(out, " or %s", setting->word);
}

static void describe_choices(const char *const *choices, Buffer *out) {
    buffer_append_text(out, choices[0]);
    for (size_t i = 1; choices[i]; i++)
        buffer_format(out, "%s%s", choices[i + 1] ? ", " : " or ", choices[i]);
}

void setting_describe(const Setting *setting, Buffer *out) {
    static const char *const phrases[] = {
        [SETTING_COUNT] = "a whole number",
        [SETTING_SEED] = "a whole number in [0, 2^63)",
        [SETTING_REAL] = "a number",
        [SETTING_FLAG] = "true or false",
        [SETTING_SWITCH] = "true, false or auto",
        [SETTING_CHOICE] = "",
        [SETTING_TEXT] = "text",
        [SETTING_PATH] = "a path",
        [SETTING_LOCATION] = "a path, or an http or https URL",
        [SETTING_SETS] = "a path, an http or https URL, or a list of sets",
        [SETTING_TEXTS] = "a list of texts, none empty",
        [SETTING_MAPPING] = "a mapping",
        [SETTING_MODEL] = "a hub name, a folder or a mapping",
        [SETTING_PLACEMENT] = "a list of pools, ",
        [SETTING_COUNTS] = "a list of whole numbers",
        [SETTING_CHOICES] = "a list of any of ",
    };
    if (setting->type == SETTING_RECORDS) {
        buffer_format(out, "a list of %ss", setting->items->noun);
    } else if (setting->choices) {
        buffer_append_text(out, phrases[setting->type]);
        describe_choices(setting->choices, out);
    } else if (setting->type == SETTING_COUNT || setting->type == SETTING_COUNTS ||
               setting->type == SETTING_REAL) {
        describe_number(setting, phrases[setting->type], out);
    } else {
        if (setting->type == SETTING_SWITCH && setting->max > 0)
            buffer_format(out, "a whole number in [0, %.10g], ", setting->max);
        buffer_append_text(out, phrases[setting->type]);
    }
}

static const char introduction[] =
    "# Settings\n"
    "\n"
    "A job is a YAML file. Only `model`, `data.train` and `env.rewards` are required; with a built-in task,\n"
    "only `model`. A key that is absent or `null` takes its default. `baton settings` prints this page.\n"
    "\n"
    "```yaml\n"
    "model: Qwen/Qwen2.5-0.5B-Instruct\n"
    "data: {train: train.jsonl, prompt_key: question, chat: true}\n"
    "env:\n"
    "  rewards:\n"
    "    - type: math\n"
    "    - {type: regex, pattern: '#### \\d+$', weight: 0.1}\n"
    "```\n"
    "\n"
    "**Overrides.** `key=value` on the command line replaces a dotted key with a YAML value, also inside\n"
    "lists and mappings: `trainer.lr=3e-6`, `env.rewards.0.weight=2`, `model.hidden_size=64`. The index "
    "after a\n"
    "list's last appends. Text that YAML would misread needs quotes of its own: `\"data.system='Note: be "
    "brief'\"`.\n"
    "\n"
    "**Paths** in the file are relative to the file; paths on the command line, to the current folder. "
    "`model`\n"
    "is a path if that folder exists or if it begins with `.`, `/` or `~`, and otherwise a hub name.\n"
    "\n"
    "**Resuming** compares the job with the run's `job.yaml`. Each change is either applied and logged, or\n"
    "refused, as the tables say.\n"
    "\n"
    "**YAML.** Files are UTF-8, or UTF-16 with a byte-order mark. Anchors and aliases work. A key given\n"
    "twice, merge keys (`<<`), tags other than `!!str` and a second document are refused.\n";

static void write_row(const Setting *setting, bool with_resume, Buffer *out) {
    buffer_format(out, "| `%s` | ", setting->key);
    if (setting->fallback)
        buffer_format(out, "`%s` ", setting->fallback);
    buffer_append_text(out, "| ");
    setting_describe(setting, out);
    if (with_resume)
        buffer_append_text(out, setting->fixed ? " | refused" : " | applied");
    buffer_format(out, " | %s |\n", setting->help);
}

static void write_items(const char *title, const char *text, const SettingTable *table, Buffer *out) {
    buffer_format(out, "\n## %s\n\n%s\n\n| Key | Default | Values | Meaning |\n|---|---|---|---|\n", title,
                  text);
    for (size_t i = 0; i < table->count; i++)
        write_row(&table->rows[i], false, out);
}

static int section_length(const char *key) {
    const char *dot = strchr(key, '.');
    return dot ? (int)(dot - key) : 0;
}

void job_write_reference(Buffer *out) {
    buffer_append_text(out, introduction);
    buffer_format(out, "The limits are %d MiB, %d values and %d levels of nesting.\n",
                  NODE_MAX_FILE_BYTES >> 20, NODE_MAX_COUNT, NODE_MAX_DEPTH);
    for (size_t i = 0; i < job_settings.count; i++) {
        const char *key = job_settings.rows[i].key;
        int length = section_length(key);
        if (i == 0)
            buffer_append_text(out, "\n## Top level\n");
        bool new_section =
            length > 0 && i > 0 && strncmp(key, job_settings.rows[i - 1].key, (size_t)length + 1) != 0;
        if (new_section)
            buffer_format(out, "\n## `%.*s`\n", length, key);
        if (i == 0 || new_section)
            buffer_append_text(
                out, "\n| Key | Default | Values | Change on resume | Meaning |\n|---|---|---|---|---|\n");
        write_row(&job_settings.rows[i], true, out);
    }
    write_items("A set", "The keys of each item of `data.train` and `data.eval`, where those are lists.",
                &set_settings, out);
    write_items("A reward",
                "The keys of each item of `env.rewards`. [Rewards](rewards.md) explains the types.",
                &reward_settings, out);
    write_items("A tool", "The keys of each item of `env.tools`.", &tool_settings, out);
    write_items("A pool", "The keys of each item of `placement`, where that is a list.", &pool_settings, out);
}
