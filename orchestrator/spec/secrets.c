#include "orchestrator/spec/secrets.h"

#include "base/redact.h"
#include "orchestrator/spec/schema.h"
#include "orchestrator/spec/settings_write.h"

#include <regex.h>
#include <string.h>
#include <unistd.h>

#define SECRET_WORDS                                                                                         \
    "pass(word|wd|phrase)|(^|[-_])pass|pwd|secrets?|credentials?|auth|authorization|cookies?|keys?|token|"   \
    "webhook"

// A key may also be a column's name, and a token one of the model's.
static const char harmless_name[] =
    "(answer|prompt|completion|solution|question|tests?|label|input|output|text|target|column|reward|score|"
    "source|sort|[be]os|pad|unk|sep|mask|stop|start|end|think|per|max|min)[-_]?(keys?|token)$|"
    "(revision|commit|sha[0-9]*|hash)$";
// The keys of well-known services, an HTTP header's value, or a long run of random characters.
static const char secret_value[] =
    "^((sk|gsk|xai|hf|gh[opsu]|xox[abp]|glpat|nvapi)[-_][-_a-z0-9]{8,}|(AKIA|AIza|eyJ)[-_.a-z0-9]{16,}|"
    "Bearer [^ ]{8,}|[a-z0-9]{32,})$";

static bool matches(const char *pattern, const char *text) {
    regex_t compiled;
    REQUIRE(regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool is_secret_name(const char *name) {
    return matches("(" SECRET_WORDS ")$", name) && !matches(harmless_name, name);
}

static bool is_secret(const char *name, const char *value) {
    return *value &&
           (is_secret_name(name) || (matches(secret_value, value) && !matches(harmless_name, name)));
}

static char *redacted_copy(const char *text, void (*redact)(char *text, size_t capacity)) {
    size_t capacity = (strlen(text) + 1) * sizeof REDACTED;
    char *copy = NEW(char, capacity);
    memcpy(copy, text, strlen(text) + 1);
    redact(copy, capacity);
    return copy;
}

// Each of these changes a value in place, and with `remembers` passes what it took out to redact_remember.
static void hide_url(json_t *value, bool remembers) {
    const char *text = json_string_value(value);
    if (!text || !strstr(text, "://"))
        return;
    if (remembers)
        redact_remember_url(text);
    char *hidden = redacted_copy(text, redact_urls);
    json_string_set(value, hidden);
    free(hidden);
}

static void hide_from(json_t *value, const char *secret, bool remembers) {
    const char *text = json_string_value(value), *space = strrchr(secret, ' ');
    const char *last_word = space ? space + 1 : secret; // after "Bearer"
    if (remembers)
        redact_remember(last_word, strlen(last_word));
    char *hidden = string_format("%.*s" REDACTED, (int)(secret - text), text);
    json_string_set(value, hidden);
    free(hidden);
}

// A text may bring its own name, as "--api-key=..." and "Authorization: ..." do.
static void hide_text(json_t *value, const char *name, bool remembers) {
    const char *text = json_string_value(value), *rest = text + strcspn(text, "=: ");
    char *own_name = string_format("%.*s", (int)(rest - text), text);
    const char *named = *rest == '=' || *rest == ':' ? rest + 1 + strspn(rest + 1, " ") : "";
    if (is_secret(name, text))
        hide_from(value, text, remembers);
    else if (is_secret(own_name, named))
        hide_from(value, named, remembers);
    else
        hide_url(value, remembers);
    free(own_name);
}

// In a list, an option such as "--token" names the item after it.
static const char *name_of_item(const json_t *list, size_t index, const char *list_name) {
    const char *before = index > 0 ? json_string_value(json_array_get(list, index - 1)) : NULL;
    return before && *before == '-' && !strchr(before, '=') && !is_secret_name(list_name) ? before
                                                                                          : list_name;
}

// All that lies within a secret name is secret.
static void hide_within(json_t *value, const char *name, bool remembers) {
    const char *key;
    size_t index;
    json_t *item;
    json_object_foreach(value, key, item) {
        const char *inner = is_secret_name(name) ? name : key;
        if (json_is_integer(item) && is_secret_name(inner))
            json_object_set_new(value, key, json_string(REDACTED));
        else
            hide_within(item, inner, remembers);
    }
    json_array_foreach(value, index, item) {
        hide_within(item, name_of_item(value, index, name), remembers);
    }
    if (json_is_string(value))
        hide_text(value, name, remembers);
}

// Other settings are text that the model reads or writes, in which a URL is no secret.
static void hide_setting(const Setting *setting, json_t *value, bool remembers) {
    if (!setting->items)
        return;
    hide_url(value, remembers);
    size_t index;
    json_t *item;
    json_array_foreach(value, index, item) {
        hide_url(json_object_get(item, "path"), remembers);
        hide_url(json_object_get(item, "url"), remembers);
        hide_within(json_object_get(item, "options"), "", remembers);
        hide_within(json_object_get(item, "args"), "", remembers);
    }
}

static json_t *hidden_settings(const Job *job, bool remembers) {
    json_t *settings = settings_to_json(&job_settings, job);
    for (const Setting *row = job_settings.rows; row < job_settings.rows + job_settings.count; row++)
        hide_setting(row, settings_find(settings, row->key), remembers);
    return settings;
}

json_t *job_public_settings(const Job *job) {
    return hidden_settings(job, false);
}

Words job_secret_overrides(const Job *job) {
    Words overrides = {0};
    json_t *hidden = job_public_settings(job);
    for (const Setting *row = job_settings.rows; row < job_settings.rows + job_settings.count; row++) {
        json_t *value = setting_to_json(row, job);
        if (!json_equal(value, settings_find(hidden, row->key))) {
            Buffer text = {0};
            buffer_format(&text, "%s=", row->key);
            schema_write(value, &text);
            PUSH(&overrides, buffer_take(&text));
        }
        json_decref(value);
    }
    json_decref(hidden);
    return overrides;
}

static bool check_value(json_t *value, const char *key, Error *error) {
    if (json_is_string(value) && strstr(json_string_value(value), REDACTED))
        return error_set(error,
                         "`%s` lacks its secret, which a run's job.yaml does not keep: run the job's own "
                         "file, or give the whole value again, as in %s=...",
                         key, key);
    bool ok = true;
    void *member = json_object_iter(value);
    for (size_t i = 0; ok && (member || i < json_array_size(value)); i++) {
        char *inner = member ? string_format("%s%s%s", key, *key ? "." : "", json_object_iter_key(member))
                             : string_format("%s.%zu", key, i);
        ok = check_value(member ? json_object_iter_value(member) : json_array_get(value, i), inner, error);
        member = json_object_iter_next(value, member);
        free(inner);
    }
    return ok;
}

bool job_check_secrets(const Job *job, Error *error) {
    json_t *settings = settings_to_json(&job_settings, job);
    bool ok = check_value(settings, "", error);
    json_decref(settings);
    return ok;
}

void job_remember_secrets(const Job *job) {
    json_decref(hidden_settings(job, true));
    for (char **entry = environ; *entry; entry++) {
        char *name = string_format("%.*s", (int)strcspn(*entry, "="), *entry);
        const char *value = getenv(name);
        if (value && is_secret_name(name))
            redact_remember(value, strlen(value));
        else if (value && matches("_(proxy|endpoint|url)$", name))
            redact_remember_url(value);
        free(name);
    }
}

void secrets_scrub(json_t *said) {
    for (void *at = json_object_iter(said); at; at = json_object_iter_next(said, at))
        secrets_scrub(json_object_iter_value(at));
    if (!json_is_string(said))
        return;
    char *text = redacted_copy(json_string_value(said), redact_message);
    json_string_set(said, text);
    free(text);
}

bool override_may_hold_secret(const char *argument) {
    char *hidden = redacted_copy(argument, redact_urls);
    bool has_secret_url = strcmp(hidden, argument) != 0;
    free(hidden);
    return has_secret_url || (matches("^env(=|\\.(rewards|tools))", argument) &&
                              matches("options|args|" SECRET_WORDS, argument));
}
