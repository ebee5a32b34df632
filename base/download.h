// Files over HTTP and HTTPS. The usual proxy and certificate variables apply.
#pragma once

#include "base/fail.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdint.h>

typedef struct {
    const char *url;
    const char *token; // empty for none; it goes only to the scheme, host and port of `url`
    double timeout;    // seconds of silence that end an attempt
} DownloadRequest;

// Asks with HEAD, and adds the answers' headers to the object `headers`, by lower-case name. Follows
// redirects until one brings the header `enough`, which may be NULL. It fails only if there is no answer.
bool download_headers(const DownloadRequest *request, const char *enough, long *status, json_t *headers,
                      Error *error);

// For a handle of the caller's own: applies the certificate variables.
void download_trust_certificates(CURL *curl);

enum { DOWNLOAD_UNKNOWN_SIZE = -1 }; // the file is then whatever one whole answer brings

// Brings the file at `path` up to `size` bytes and syncs it, going on from what it holds, also after a
// broken connection. Progress is logged under `label`. What has arrived stays after a failure.
bool download_file(const DownloadRequest *request, const char *path, int64_t size, const char *label,
                   Error *error);
