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
    bool is_final; // another attempt would end the same way
} Download;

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
    Download *download; // for GET
    Error *error;
    CURL *curl;
    long status;
    bool in_body;
} Transfer;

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
    Transfer *transfer = context;
    char *name = string_format("%.*s", (int)(one * size), line), *value = strchr(name, ':');
    if (value && json_object_size(transfer->headers) < MAX_HEADERS) {
        *value++ = '\0';
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        value += strspn(value, " \t");
        json_object_set_new(transfer->headers, name, json_stringn(value, strcspn(value, "\r\n")));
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

static bool write_failed(Download *download, Error *error) {
    download->is_final = true;
    return file_error(error, download->path, "write");
}

static bool start_over(Download *download, Error *error) {
    download->have = 0;
    return ftruncate(fileno(download->file), 0) == 0 || write_failed(download, error);
}

// A server may ignore the range, and send the whole file. And its file may have changed meanwhile.
static bool begin_body(Transfer *transfer) {
    Download *download = transfer->download;
    const char *label = transfer->request->label;
    transfer->in_body = true;
    char *version = download_version(transfer->headers);
    bool is_same =
        transfer->request->has_hash || (download->version && strcmp(download->version, version) == 0);
    free(download->version);
    download->version = version;
    if (transfer->status == 200)
        return start_over(download, transfer->error);
    if (!is_same)
        return start_over(download, transfer->error) &&
               error_set(transfer->error, "%s: the file changed during its download", label);
    char *wanted = string_format("bytes %" PRId64 "-", download->have);
    download->is_final =
        strncmp(download_header(transfer->headers, "content-range", ""), wanted, strlen(wanted)) != 0;
    free(wanted);
    return !download->is_final || error_set(transfer->error, "%s: the server sent the wrong range", label);
}

static bool append(Transfer *transfer, const char *bytes, size_t size) {
    Download *download = transfer->download;
    if (download->size != DOWNLOAD_UNKNOWN_SIZE && (int64_t)size > download->size - download->have) {
        download->is_final = true;
        return start_over(download, transfer->error) &&
               error_set(transfer->error,
                         "%s: the server sent more than the %" PRId64 " bytes that it announced",
                         transfer->request->label, download->size);
    }
    if (fwrite(bytes, 1, size, download->file) != size)
        return write_failed(download, transfer->error);
    download->have += (int64_t)size;
    if (clock_now() >= download->next_report) {
        log_info("downloading %s: %.0f of %.0f MB", transfer->request->label, (double)download->have / 1e6,
                 (double)download->size / 1e6);
        download->next_report = clock_now() + REPORT_SECONDS;
    }
    return true;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context) {
    Transfer *transfer = context;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    if (transfer->status != 200 && transfer->status != 206)
        return one * size; // the page of a redirect or an error
    return (transfer->in_body || begin_body(transfer)) && append(transfer, bytes, one * size) ? one * size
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

static CURL *create_handle(Transfer *transfer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    CURL *curl = curl_easy_init();
    REQUIRE(curl);
    long seconds = (long)ceil(fmin(transfer->request->timeout, 86400));
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "baton/" BATON_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOBODY, transfer->download ? 0L : 1L);
    if (transfer->download && transfer->download->have > 0) {
        char *range = string_format("%" PRId64 "-", transfer->download->have);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
        free(range);
    }
    download_trust_certificates(curl);
    return curl;
}

static bool visit(Transfer *transfer, const char *url) {
    const DownloadRequest *request = transfer->request;
    if (strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0)
        return error_set(transfer->error, "%s: it leads to neither HTTP nor HTTPS", request->label);
    struct curl_slist *lines = NULL;
    if (request->token[0] && same_origin(url, request->url)) {
        char *line = string_format("Authorization: Bearer %s", request->token);
        lines = curl_slist_append(NULL, line);
        free(line);
    }
    json_object_del(transfer->headers, "content-length"); // a redirect's own
    curl_easy_setopt(transfer->curl, CURLOPT_URL, url);
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, lines);
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_slist_free_all(lines);
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    if (code == CURLE_WRITE_ERROR) // take_body has said why
        return false;
    return code == CURLE_OK || error_set(transfer->error, "%s: %s", request->label, curl_easy_strerror(code));
}

// Redirects are followed here, not by libcurl, whose versions differ in where they send a token.
static bool perform(Transfer *transfer) {
    transfer->curl = create_handle(transfer);
    char *url = string_clone(transfer->request->url);
    bool ok = true;
    for (int redirects = 0; ok && url; redirects++) {
        ok = redirects <= MAX_REDIRECTS
                 ? visit(transfer, url)
                 : error_set(transfer->error, "%s: too many redirects", transfer->request->label);
        char *next = NULL;
        curl_easy_getinfo(transfer->curl, CURLINFO_REDIRECT_URL, &next);
        free(url);
        url = next && !json_object_get(transfer->headers, transfer->enough) ? string_clone(next) : NULL;
    }
    free(url);
    curl_easy_cleanup(transfer->curl);
    return ok;
}

static bool refuse_status(const Transfer *transfer) {
    return error_set(transfer->error, "%s: HTTP %ld", transfer->request->label, transfer->status);
}

bool download_headers(const DownloadRequest *request, const char *enough, long *status, json_t *headers,
                      Error *error) {
    for (Retries retries = {0};; json_object_clear(headers)) {
        Transfer transfer = {request, headers, enough, .error = error};
        bool is_answered = perform(&transfer);
        *status = is_answered ? transfer.status : 0;
        if (!is_transient(*status))
            return is_answered;
        refuse_status(&transfer);
        if (!wait_to_retry(&retries, headers, error))
            return false;
    }
}

static bool attempt(const DownloadRequest *request, Download *download, json_t *headers, Error *error) {
    json_object_clear(headers);
    Transfer transfer = {request, headers, .download = download, .error = error};
    bool ok = perform(&transfer);
    if (ok && transfer.status != 200 && transfer.status != 206) {
        download->is_final = !is_transient(transfer.status);
        return refuse_status(&transfer);
    }
    return ok && (download->have == download->size || download->size == DOWNLOAD_UNKNOWN_SIZE ||
                  error_set(error, "%s: only %" PRId64 " of %" PRId64 " bytes arrived", request->label,
                            download->have, download->size));
}

// Something must show that two pieces are of one file.
static bool can_go_on(const DownloadRequest *request, const Download *download) {
    return download->size != DOWNLOAD_UNKNOWN_SIZE &&
           (request->has_hash || (download->version && *download->version));
}

static bool receive(const DownloadRequest *request, Download *download, Error *error) {
    json_t *headers = json_object();
    Retries retries = {0};
    bool ok = true;
    for (int64_t furthest = download->have;
         ok && download->have != download->size && !attempt(request, download, headers, error);) {
        ok = !download->is_final && (can_go_on(request, download) || start_over(download, error));
        if (download->have > furthest) {
            furthest = download->have;
            retries = (Retries){0};
        }
        ok = ok && wait_to_retry(&retries, headers, error);
    }
    json_decref(headers);
    return ok;
}

bool download_file(const DownloadRequest *request, const char *path, int64_t size, Error *error) {
    Download download = {fopen(path, "abe"), path, .size = size,
                         .next_report = size < REPORTED_BYTES ? INFINITY : 0};
    if (!download.file)
        return write_failed(&download, error);
    setvbuf(download.file, NULL, _IONBF, 0); // so that starting over leaves nothing behind in a buffer
    download.have = lseek(fileno(download.file), 0, SEEK_END);
    bool ok = ((download.have >= 0 && download.have <= size) || start_over(&download, error)) &&
              receive(request, &download, error) &&
              (fsync(fileno(download.file)) == 0 || write_failed(&download, error));
    fclose(download.file);
    free(download.version);
    return ok;
}
