#include "base/download.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_REDIRECTS = 10, MAX_HEADERS = 1000, REPORT_SECONDS = 5, REPORTED_BYTES = 1000000 };

// A file on its way.
typedef struct {
    FILE *file;
    const char *path;
    int64_t have, size;
    double next_report;
    char *version; // of the file that the bytes are from, as download_version gives it
    bool hopeless; // another attempt would end the same way
} Arrival;

// What the attempts at one request have used up.
typedef struct {
    int backoffs;
    double waited;
} Retries;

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

const char *download_header(const json_t *headers, const char *name, const char *fallback) {
    const char *value = json_string_value(json_object_get(headers, name));
    return value ? value : fallback;
}

char *download_version(const json_t *headers) {
    const char *etag = download_header(headers, "etag", ""),
               *modified = download_header(headers, "last-modified", "");
    return *etag || *modified ? string_format("%s\n%s\n", etag, modified) : string_clone("");
}

static bool is_transient(long status) {
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

// Negative if the server does not say. The hub writes `RateLimit: "resolvers";r=0;t=55` once its quota is
// spent.
static double seconds_asked(const json_t *headers) {
    const char *quota = download_header(headers, "ratelimit", ""), *reset = strstr(quota, "t=");
    if (reset && strstr(quota, "r=0"))
        return (double)strtol(reset + 2, NULL, 10) + 1; // it is rounded down
    const char *after = download_header(headers, "retry-after", "");
    if (*after && !after[strspn(after, "0123456789")])
        return strtod(after, NULL);
    time_t date = curl_getdate(after, NULL);
    return date < 0 ? -1 : fmax(0, difftime(date, time(NULL)));
}

// `error` holds why the attempt failed. False if there is to be no other.
static bool wait_to_retry(Retries *retries, const json_t *headers, Error *error) {
    const double shortest = 0.25;
    const int most_backoffs = 6;
    double asked = seconds_asked(headers);
    if (asked < 0 && retries->backoffs == most_backoffs)
        return false;
    double seconds = asked < 0 ? shortest * (1 << retries->backoffs++) : fmax(asked, shortest);
    retries->waited += seconds;
    if (retries->waited > DOWNLOAD_MAX_WAIT)
        return error_set(error, "%s; the server asks for a wait of %.0f s, and %d s in all is the limit",
                         error->message, seconds, DOWNLOAD_MAX_WAIT);
    log_warning("%s; trying again in %g s", error->message, seconds);
    clock_sleep(seconds);
    return true;
}

static bool give_up(Arrival *arrival, Error *error) {
    arrival->hopeless = true;
    return file_error(error, arrival->path, "write");
}

static bool start_over(Arrival *arrival, Error *error) {
    arrival->have = 0;
    return ftruncate(fileno(arrival->file), 0) == 0 || give_up(arrival, error);
}

// A server may ignore the range, and send the whole file. And its file may have changed meanwhile.
static bool begin_body(Exchange *exchange) {
    Arrival *arrival = exchange->arrival;
    const char *label = exchange->request->label;
    exchange->in_body = true;
    char *version = download_version(exchange->headers);
    bool is_same =
        exchange->request->has_hash || (arrival->version && strcmp(arrival->version, version) == 0);
    free(arrival->version);
    arrival->version = version;
    if (exchange->status == 200)
        return start_over(arrival, exchange->error);
    if (!is_same)
        return start_over(arrival, exchange->error) &&
               error_set(exchange->error, "%s: the file changed during its download", label);
    char *wanted = string_format("bytes %" PRId64 "-", arrival->have);
    arrival->hopeless =
        strncmp(download_header(exchange->headers, "content-range", ""), wanted, strlen(wanted)) != 0;
    free(wanted);
    return !arrival->hopeless || error_set(exchange->error, "%s: the server sent the wrong range", label);
}

static bool append(Exchange *exchange, const char *bytes, size_t size) {
    Arrival *arrival = exchange->arrival;
    if (arrival->size != DOWNLOAD_UNKNOWN_SIZE && (int64_t)size > arrival->size - arrival->have) {
        arrival->hopeless = true;
        return start_over(arrival, exchange->error) &&
               error_set(exchange->error,
                         "%s: the server sent more than the %" PRId64 " bytes that it announced",
                         exchange->request->label, arrival->size);
    }
    if (fwrite(bytes, 1, size, arrival->file) != size)
        return give_up(arrival, exchange->error);
    arrival->have += (int64_t)size;
    if (clock_now() >= arrival->next_report) {
        log_info("downloading %s: %.0f of %.0f MB", exchange->request->label, (double)arrival->have / 1e6,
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

static bool visit(Exchange *exchange, const char *url) {
    const DownloadRequest *request = exchange->request;
    if (strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0)
        return error_set(exchange->error, "%s: it leads to neither HTTP nor HTTPS", request->label);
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
    if (code == CURLE_WRITE_ERROR) // take_body has said why
        return false;
    return code == CURLE_OK || error_set(exchange->error, "%s: %s", request->label, curl_easy_strerror(code));
}

// Redirects are followed here, not by libcurl, whose versions differ in where they send a token.
static bool perform(Exchange *exchange) {
    exchange->curl = create_handle(exchange);
    char *url = string_clone(exchange->request->url);
    bool ok = true;
    for (int redirects = 0; ok && url; redirects++) {
        ok = redirects <= MAX_REDIRECTS
                 ? visit(exchange, url)
                 : error_set(exchange->error, "%s: too many redirects", exchange->request->label);
        char *next = NULL;
        curl_easy_getinfo(exchange->curl, CURLINFO_REDIRECT_URL, &next);
        free(url);
        url = next && !json_object_get(exchange->headers, exchange->enough) ? string_clone(next) : NULL;
    }
    free(url);
    curl_easy_cleanup(exchange->curl);
    return ok;
}

static bool refuse_status(const Exchange *exchange) {
    return error_set(exchange->error, "%s: HTTP %ld", exchange->request->label, exchange->status);
}

bool download_headers(const DownloadRequest *request, const char *enough, long *status, json_t *headers,
                      Error *error) {
    for (Retries retries = {0};; json_object_clear(headers)) {
        Exchange exchange = {request, headers, enough, .error = error};
        bool is_answered = perform(&exchange);
        *status = is_answered ? exchange.status : 0;
        if (!is_transient(*status))
            return is_answered;
        refuse_status(&exchange);
        if (!wait_to_retry(&retries, headers, error))
            return false;
    }
}

static bool attempt(const DownloadRequest *request, Arrival *arrival, json_t *headers, Error *error) {
    json_object_clear(headers);
    Exchange exchange = {request, headers, .arrival = arrival, .error = error};
    bool ok = perform(&exchange);
    if (ok && exchange.status != 200 && exchange.status != 206) {
        arrival->hopeless = !is_transient(exchange.status);
        return refuse_status(&exchange);
    }
    return ok && (arrival->have == arrival->size || arrival->size == DOWNLOAD_UNKNOWN_SIZE ||
                  error_set(error, "%s: only %" PRId64 " of %" PRId64 " bytes arrived", request->label,
                            arrival->have, arrival->size));
}

// Something must show that two pieces are of one file.
static bool can_go_on(const DownloadRequest *request, const Arrival *arrival) {
    return arrival->size != DOWNLOAD_UNKNOWN_SIZE &&
           (request->has_hash || (arrival->version && *arrival->version));
}

static bool receive(const DownloadRequest *request, Arrival *arrival, Error *error) {
    json_t *headers = json_object();
    Retries retries = {0};
    bool ok = true;
    for (int64_t furthest = arrival->have;
         ok && arrival->have != arrival->size && !attempt(request, arrival, headers, error);) {
        ok = !arrival->hopeless && (can_go_on(request, arrival) || start_over(arrival, error));
        if (arrival->have > furthest) {
            furthest = arrival->have;
            retries = (Retries){0};
        }
        ok = ok && wait_to_retry(&retries, headers, error);
    }
    json_decref(headers);
    return ok;
}

bool download_file(const DownloadRequest *request, const char *path, int64_t size, Error *error) {
    Arrival arrival = {fopen(path, "abe"), path, .size = size,
                       .next_report = size < REPORTED_BYTES ? INFINITY : 0};
    if (!arrival.file)
        return give_up(&arrival, error);
    setvbuf(arrival.file, NULL, _IONBF, 0); // so that starting over leaves nothing behind in a buffer
    arrival.have = lseek(fileno(arrival.file), 0, SEEK_END);
    bool ok = ((arrival.have >= 0 && arrival.have <= size) || start_over(&arrival, error)) &&
              receive(request, &arrival, error) &&
              (fsync(fileno(arrival.file)) == 0 || give_up(&arrival, error));
    fclose(arrival.file);
    free(arrival.version);
    return ok;
}
