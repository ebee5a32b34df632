#include "base/download.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REDIRECTS = 10,
    MAX_HEADERS = 1000,
    FRUITLESS_ATTEMPTS = 4,
    REPORT_SECONDS = 5,
    REPORTED_BYTES = 1000000
};

// A file on its way.
typedef struct {
    FILE *file;
    const char *path, *label;
    int64_t have, size;
    double next_report;
    bool hopeless; // another attempt would end the same way
} Arrival;

// One request, with its redirects.
typedef struct {
    const DownloadRequest *request;
    json_t *headers;
    const char *enough; // for HEAD
    Arrival *arrival;   // for GET
    Error *error;
    CURL *curl;
    long status;
    bool in_body;
} Exchange;

static void start_library(void) {
    REQUIRE(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
}

// "scheme://host:port", or NULL if the text is no URL.
static char *origin_of(const char *url) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL, *origin = NULL;
    if (!curl_url_set(parsed, CURLUPART_URL, url, 0) && !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
        !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
        !curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT))
        origin = string_format("%s://%s:%s", scheme, host, port);
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return origin;
}

static bool same_origin(const char *left, const char *right) {
    char *a = origin_of(left), *b = origin_of(right);
    bool same = a && b && strcmp(a, b) == 0;
    free(a);
    free(b);
    return same;
}

static size_t take_header(char *line, size_t one, size_t size, void *context) {
    Exchange *exchange = context;
    char *name = string_format("%.*s", (int)(one * size), line), *value = strchr(name, ':');
    if (value && json_object_size(exchange->headers) < MAX_HEADERS) {
        *value++ = '\0';
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        value += strspn(value, " \t");
        json_object_set_new(exchange->headers, name, json_stringn(value, strcspn(value, "\r\n")));
    }
    free(name);
    return one * size;
}

static bool give_up(Arrival *arrival, Error *error) {
    arrival->hopeless = true;
    return error_set(error, "%s: cannot write: %s", arrival->path, strerror(errno));
}

static bool start_over(Arrival *arrival, Error *error) {
    arrival->have = 0;
    return ftruncate(fileno(arrival->file), 0) == 0 || give_up(arrival, error);
}

// A server may ignore the range, and send the whole file.
static bool begin_body(Exchange *exchange) {
    Arrival *arrival = exchange->arrival;
    exchange->in_body = true;
    if (exchange->status == 200)
        return start_over(arrival, exchange->error);
    const char *range = json_string_value(json_object_get(exchange->headers, "content-range"));
    char *wanted = string_format("bytes %" PRId64 "-", arrival->have);
    arrival->hopeless = !range || strncmp(range, wanted, strlen(wanted)) != 0;
    free(wanted);
    return !arrival->hopeless ||
           error_set(exchange->error, "%s: the server sent the wrong range", exchange->request->url);
}

static bool append(Exchange *exchange, const char *bytes, size_t size) {
    Arrival *arrival = exchange->arrival;
    if (arrival->size != DOWNLOAD_UNKNOWN_SIZE && (int64_t)size > arrival->size - arrival->have) {
        arrival->hopeless = true;
        return start_over(arrival, exchange->error) &&
               error_set(exchange->error,
                         "%s: the server sent more than the %" PRId64 " bytes that it announced",
                         exchange->request->url, arrival->size);
    }
    if (fwrite(bytes, 1, size, arrival->file) != size)
        return give_up(arrival, exchange->error);
    arrival->have += (int64_t)size;
    if (clock_now() >= arrival->next_report) {
        log_info("downloading %s: %.0f of %.0f MB", arrival->label, (double)arrival->have / 1e6,
                 (double)arrival->size / 1e6);
        arrival->next_report = clock_now() + REPORT_SECONDS;
    }
    return true;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context) {
    Exchange *exchange = context;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    if (exchange->status != 200 && exchange->status != 206)
        return one * size; // the page of a redirect or an error
    return (exchange->in_body || begin_body(exchange)) && append(exchange, bytes, one * size) ? one * size
                                                                                              : 0;
}

// libcurl reads the proxy variables itself, but leaves these to its callers.
void download_trust_certificates(CURL *curl) {
    const char *const bundles[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE",
                                   "SSL_CERT_FILE"}; // the last one wins
    for (size_t i = 0; i < LENGTH(bundles); i++) {
        const char *bundle = getenv(bundles[i]);
        if (bundle && bundle[0])
            curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    }
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder && folder[0])
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static CURL *create_handle(Exchange *exchange) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    CURL *curl = curl_easy_init();
    REQUIRE(curl);
    long seconds = (long)ceil(fmin(exchange->request->timeout, 86400));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton/" BATON_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOBODY, exchange->arrival ? 0L : 1L);
    if (exchange->arrival && exchange->arrival->have > 0) {
        char *range = string_format("%" PRId64 "-", exchange->arrival->have);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
        free(range);
    }
    download_trust_certificates(curl);
    return curl;
}

// Errors name the first URL, since a later one may hold a signature.
static bool visit(Exchange *exchange, const char *url) {
    const DownloadRequest *request = exchange->request;
    if (strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0)
        return error_set(exchange->error, "%s: it leads to neither HTTP nor HTTPS", request->url);
    struct curl_slist *lines = NULL;
    if (request->token[0] && same_origin(url, request->url)) {
        char *line = string_format("Authorization: Bearer %s", request->token);
        lines = curl_slist_append(NULL, line);
        free(line);
    }
    json_object_del(exchange->headers, "content-length"); // a redirect's own
    curl_easy_setopt(exchange->curl, CURLOPT_URL, url);
    curl_easy_setopt(exchange->curl, CURLOPT_HTTPHEADER, lines);
    CURLcode code = curl_easy_perform(exchange->curl);
    curl_slist_free_all(lines);
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    if (exchange->arrival && exchange->arrival->hopeless)
        return false;
    return code == CURLE_OK || error_set(exchange->error, "%s: %s", request->url, curl_easy_strerror(code));
}

// Redirects are followed here, not by libcurl, whose versions differ in where they send a token.
static bool perform(Exchange *exchange) {
    exchange->curl = create_handle(exchange);
    char *url = string_clone(exchange->request->url);
    bool ok = true;
    for (int redirects = 0; ok && url; redirects++) {
        ok = redirects <= MAX_REDIRECTS
                 ? visit(exchange, url)
                 : error_set(exchange->error, "%s: too many redirects", exchange->request->url);
        char *next = NULL;
        curl_easy_getinfo(exchange->curl, CURLINFO_REDIRECT_URL, &next);
        free(url);
        url = next && !json_object_get(exchange->headers, exchange->enough) ? string_clone(next) : NULL;
    }
    free(url);
    curl_easy_cleanup(exchange->curl);
    return ok;
}

bool download_headers(const DownloadRequest *request, const char *enough, long *status, json_t *headers,
                      Error *error) {
    Exchange exchange = {request, headers, enough, .error = error};
    bool ok = perform(&exchange);
    *status = ok ? exchange.status : 0;
    return ok;
}

static bool attempt(const DownloadRequest *request, Arrival *arrival, Error *error) {
    Exchange exchange = {request, json_object(), .arrival = arrival, .error = error};
    bool ok = perform(&exchange);
    json_decref(exchange.headers);
    if (ok && exchange.status != 200 && exchange.status != 206) {
        arrival->hopeless = exchange.status < 500 && exchange.status != 429;
        return error_set(error, "%s: HTTP %ld", request->url, exchange.status);
    }
    return ok && (arrival->have == arrival->size || arrival->size == DOWNLOAD_UNKNOWN_SIZE ||
                  error_set(error, "%s: only %" PRId64 " of %" PRId64 " bytes arrived", request->url,
                            arrival->have, arrival->size));
}

static bool receive(const DownloadRequest *request, Arrival *arrival, Error *error) {
    int64_t furthest = arrival->have;
    for (int fruitless = 0; arrival->have != arrival->size && !attempt(request, arrival, error);) {
        // Without a size, nothing would show that two pieces are of one file.
        if (arrival->size == DOWNLOAD_UNKNOWN_SIZE && !start_over(arrival, error))
            return false;
        fruitless = arrival->have > furthest ? 0 : fruitless + 1;
        if (arrival->hopeless || fruitless == FRUITLESS_ATTEMPTS)
            return false;
        if (arrival->have > furthest)
            furthest = arrival->have;
        log_warning("%s; trying again", error->message);
        clock_sleep(0.25 * (1 << fruitless));
    }
    return true;
}

bool download_file(const DownloadRequest *request, const char *path, int64_t size, const char *label,
                   Error *error) {
    Arrival arrival = {fopen(path, "abe"), path, label, .size = size,
                       .next_report = size < REPORTED_BYTES ? INFINITY : 0};
    if (!arrival.file)
        return give_up(&arrival, error);
    setvbuf(arrival.file, NULL, _IONBF, 0); // so that starting over leaves nothing behind in a buffer
    arrival.have = lseek(fileno(arrival.file), 0, SEEK_END);
    bool ok = ((arrival.have >= 0 && arrival.have <= size) || start_over(&arrival, error)) &&
              receive(request, &arrival, error) &&
              (fsync(fileno(arrival.file)) == 0 || give_up(&arrival, error));
    fclose(arrival.file);
    return ok;
}
