#include "base/redact.h"

#include "base/integers.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define SPACES " \t\r\n"
#define PUNCTUATION "'\":,;.)>"

enum { MOST_SECRETS = 256 };

static char *secrets[MOST_SECRETS];
static _Atomic size_t secret_count;

// Puts `word` in place of the bytes from `from` to `to`, and returns its end. What does not fit is cut off.
static char *splice(const char *text, size_t capacity, char *from, const char *to, const char *word) {
    size_t room = capacity - 1 - (size_t)(from - text), size = SMALLER(strlen(word), room);
    size_t rest = SMALLER(strlen(to), room - size);
    memmove(from + size, to, rest);
    memcpy(from, word, size);
    from[size + rest] = '\0';
    return from + size;
}

// A colon that no port follows begins a password, which holds a "/" or has been cut off.
static bool has_stray_colon(const char *host, const char *end) {
    const char *colon = *host == '[' ? NULL : memchr(host, ':', (size_t)(end - host));
    if (!colon)
        return false;
    const char *rest = colon + 1 + strspn(colon + 1, DIGITS);
    return rest + strspn(rest, PUNCTUATION) < end;
}

// `start` follows the "://". NULL if there is no login.
static char *end_of_login(char *start) {
    char *end = start + strcspn(start, "/?#\"" SPACES), *at = memrchr(start, '@', (size_t)(end - start));
    if (!has_stray_colon(at ? at + 1 : start, end))
        return at;
    at = memrchr(start, '@', strcspn(start, SPACES));
    return at ? at : end;
}

void redact_urls(char *text, size_t capacity) {
    for (char *at = text; (at = strstr(at, "://"));) {
        at += strlen("://");
        char *login_end = end_of_login(at);
        if (login_end)
            at = splice(text, capacity, at, login_end, REDACTED);
        char *mark = at + strcspn(at, "?\"" SPACES), *end = mark + strcspn(mark, "\"" SPACES);
        while (end > mark && strchr(PUNCTUATION, end[-1]))
            end--;
        if (end > mark + 1)
            splice(text, capacity, mark + 1, end, REDACTED);
    }
}

void redact_remember(const char *secret, size_t size) {
    enum { SHORTEST_WITH_DIGIT = 6, SHORTEST = 12 };
    bool has_digit = strcspn(secret, DIGITS) < size;
    if (size < (has_digit ? SHORTEST_WITH_DIGIT : SHORTEST) || *secret == '/' || secret_count == MOST_SECRETS)
        return;
    secrets[secret_count] = strndup(secret, size);
    secret_count += secrets[secret_count] != NULL;
}

void redact_remember_url(const char *url) {
    const char *scheme_end = strstr(url, "://"), *start = scheme_end ? scheme_end + strlen("://") : url;
    const char *at = memrchr(start, '@', strcspn(start, "/?")), *colon = strchr(start, ':');
    if (at && colon && colon < at)
        redact_remember(colon + 1, (size_t)(at - colon - 1));
    for (const char *value = strchr(start, '?'); value && (value = strchr(value, '='));) {
        size_t size = strcspn(++value, "&#");
        redact_remember(value, size);
        value += size;
    }
}

static void name_folders(char *text, size_t capacity) {
    static const char prefix[] = "/proc/self/fd/";
    for (char *at = text; (at = strstr(at, prefix));) {
        char *end = at + strlen(prefix) + strspn(at + strlen(prefix), DIGITS), link[64], name[PATH_MAX] = "";
        snprintf(link, sizeof link, "%.*s", (int)(end - at), at);
        struct stat status;
        bool is_folder =
            stat(link, &status) == 0 && S_ISDIR(status.st_mode) && readlink(link, name, sizeof name - 1) > 0;
        at = is_folder ? splice(text, capacity, at, end, name) : end;
    }
}

void redact_message(char *text, size_t capacity) {
    redact_urls(text, capacity);
    for (size_t i = 0; i < secret_count; i++)
        for (char *at = text; (at = strstr(at, secrets[i]));)
            at = splice(text, capacity, at, at + strlen(secrets[i]), REDACTED);
    name_folders(text, capacity);
}
