#include "orchestrator/monitor/site.h"

#include "orchestrator/monitor/page.h"
#include "orchestrator/monitor/prometheus.h"

#include <arpa/inet.h>
#include <string.h>

enum { OK = 200, BAD_REQUEST = 400, FORBIDDEN = 403, NOT_FOUND = 404, NOT_ALLOWED = 405 };
enum { MOST_LOG_BYTES = 4 << 20 }; // that one answer reads

// A tunnel may have changed the port.
static bool names_loopback(const char *host) {
    if (strncmp(host, "[::1]", strlen("[::1]")) == 0)
        return true;
    char *name = string_format("%.*s", (int)strcspn(host, ":"), host);
    struct in_addr address;
    bool is_loopback = strcasecmp(name, "localhost") == 0 ||
                       (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
    free(name);
    return is_loopback;
}

// An absent one leaves `number` as it is.
static bool read_number(const char *text, int64_t *number) {
    enum { MOST_DIGITS = 18 };
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (digits > 0)
        *number = strtoll(text, NULL, 10);
    return !text || (digits > 0 && digits <= MOST_DIGITS && !text[digits]);
}

static SiteAnswer refusal(unsigned status, const char *reason) {
    SiteAnswer answer = {status, "text/plain; charset=utf-8"};
    buffer_format(&answer.body, "%s\n", reason);
    return answer;
}

static SiteAnswer answer_with_data(const RunView *run, const char *path, const SiteRequest *request) {
    static const char folder[] = "/data/";
    PageQuery query = {0, INT32_MAX, MOST_LOG_BYTES};
    if (!read_number(request->from, &query.from) || !read_number(request->to, &query.to))
        return refusal(BAD_REQUEST, "`from` and `to` must be whole numbers.");
    SiteAnswer answer = {OK, "application/json"};
    if (strncmp(path, folder, strlen(folder)) != 0 ||
        !page_write_part(run, path + strlen(folder), query, &answer.body))
        return refusal(NOT_FOUND, "The page is at /, and Prometheus's metrics are at /metrics.");
    return answer;
}

// Its time does not tell how much of a guess is right.
static bool is_token(const Site *site, const char *given) {
    unsigned difference = 0;
    for (size_t i = 0; i < SITE_TOKEN_SIZE; i++)
        difference |= (unsigned char)(site->token[i] ^ given[i]);
    return difference == 0;
}

// An earlier launch's token is passed over too, so that a page which is still open keeps its curves.
static const char *after_token(const char *path) {
    bool has_token = *path == '/' && strspn(path + 1, "0123456789abcdef") == SITE_TOKEN_SIZE;
    return has_token ? path + 1 + SITE_TOKEN_SIZE : path;
}

SiteAnswer site_answer(const Site *site, const SiteRequest *request) {
    const RunView *run = site->run;
    const char *path = after_token(request->path);
    if (site->is_private && request->host && !names_loopback(request->host))
        return refusal(FORBIDDEN,
                       "This job answers only to the name localhost: see the setting `log.address`.");
    if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0)
        return refusal(NOT_ALLOWED, "This server is read-only.");
    if (strstr(path, "samples") && (path == request->path || !is_token(site, request->path + 1)))
        return refusal(FORBIDDEN,
                       "To see the samples, open the link that the job printed, which is also in its "
                       "folder's logs/page.url.");
    SiteAnswer answer = {OK};
    if (strcmp(path, "/") == 0) {
        answer.media_type = "text/html; charset=utf-8";
        page_write_live(&answer.body);
    } else if (strcmp(path, "/metrics") == 0) {
        answer.media_type = PROMETHEUS_MEDIA_TYPE;
        prometheus_describe(run, &answer.body);
    } else {
        answer = answer_with_data(run, path, request);
    }
    return answer;
}
