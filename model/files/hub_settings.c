#include "model/files/hub_settings.h"

#include "base/files.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

static char *first_word(const char *text) {
    text += strspn(text, SPACES);
    return string_format("%.*s", (int)strcspn(text, SPACES), text);
}

char *hub_read_word(const char *path) {
    Buffer text = {0};
    Error ignored;
    char *word = first_word(file_read(path, &text, &ignored) ? buffer_text(&text) : "");
    buffer_free(&text);
    return word;
}

static const char *variable(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && value[0] ? value : fallback;
}

static bool is_true(const char *value) {
    const char *const truths[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; i < LENGTH(truths); i++)
        if (strcasecmp(value, truths[i]) == 0)
            return true;
    return false;
}

static double seconds(const char *name) {
    double value = strtod(variable(name, ""), NULL);
    return value > 0 ? value : 10;
}

// The value of the $NAME or ${NAME} that `text` begins with, which it moves past. NULL if none is set.
static const char *take_reference(const char **text) {
    bool is_braced = (*text)[1] == '{';
    const char *start = *text + 1 + is_braced, *end = start;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    char *name = string_format("%.*s", (int)(end - start), start);
    const char *value = !is_braced || *end == '}' ? getenv(name) : NULL;
    free(name);
    if (value)
        *text = end + is_braced;
    return value;
}

// `given` with ~ and variables expanded, which an .env file or a container's settings leave as they are.
// If it is NULL, `name` in `parent`.
static char *path_or(const char *given, const char *parent, const char *name) {
    if (!given)
        return path_join(parent, name);
    Buffer path = {0};
    if (given[0] == '~' && (given[1] == '/' || !given[1])) {
        buffer_append_text(&path, variable("HOME", "."));
        given++;
    }
    while (*given) {
        const char *value = *given == '$' ? take_reference(&given) : NULL;
        if (value)
            buffer_append_text(&path, value);
        else
            buffer_append(&path, given++, 1);
    }
    return buffer_take(&path);
}

static char *read_token(const char *home) {
    if (is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "")))
        return string_clone("");
    const char *given = variable("HF_TOKEN", variable("HUGGING_FACE_HUB_TOKEN", NULL));
    char *path = path_or(variable("HF_TOKEN_PATH", NULL), home, "token");
    char *token = given ? first_word(given) : hub_read_word(path);
    free(path);
    return token;
}

HubSettings hub_settings_read(void) {
    char *caches = path_or(variable("XDG_CACHE_HOME", NULL), variable("HOME", "."), ".cache");
    char *home = path_or(variable("HF_HOME", NULL), caches, "huggingface");
    HubSettings settings = {
        .endpoint = string_clone(variable("HF_ENDPOINT", "https://huggingface.co")),
        .cache = path_or(variable("HF_HUB_CACHE", variable("HUGGINGFACE_HUB_CACHE", NULL)), home, "hub"),
        .token = read_token(home),
        .offline = is_true(variable("HF_HUB_OFFLINE", variable("TRANSFORMERS_OFFLINE", ""))),
        .avoids_links = is_true(variable("HF_HUB_DISABLE_SYMLINKS", "")),
        .header_timeout = seconds("HF_HUB_ETAG_TIMEOUT"),
        .download_timeout = seconds("HF_HUB_DOWNLOAD_TIMEOUT")};
    for (size_t size = strlen(settings.endpoint); size > 0 && settings.endpoint[size - 1] == '/';)
        settings.endpoint[--size] = '\0';
    free(home);
    free(caches);
    return settings;
}

void hub_settings_free(HubSettings *settings) {
    free(settings->endpoint);
    free(settings->cache);
    free(settings->token);
    *settings = (HubSettings){0};
}
