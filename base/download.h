// Files over HTTP and HTTPS. The usual proxy and certificate variables apply.
#pragma once

#include "base/fail.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdint.h>

// A server that is busy or has a fault (408, 429, 5xx) is asked again: when it says, for this many seconds
// in all, or else after pauses that double.
enum { DOWNLOAD_MAX_WAIT = 600 };

typedef struct {
    const char *url;
    const char *label; // names it in messages, since a URL may hold a secret
    const char *token; // empty for none; it goes only to the scheme, host and port of `url`
    double timeout;    // seconds of silence that end an attempt
    bool has_hash;     // the caller checks the file, so any pieces may be joined
} DownloadRequest;

// Asks with HEAD, and fills the object `headers` with the answers', by lower-case name. Follows redirects
// until one brings the header `enough`, which may be NULL. It fails if the server is silent or stays busy.
bool download_headers(const DownloadRequest *request, const char *enough, long *status, json_t *headers,
                      Error *error);
const char *download_header(const json_t *headers, const char *name, const char *fallback);
// What tells one version of a file from another. Empty if the server gives nothing of the kind. Free it.
char *download_version(const json_t *headers);

// For a handle of the caller's own: applies the certificate variables.
void download_trust_certificates(CURL *curl);

enum { DOWNLOAD_UNKNOWN_SIZE = -1 }; // the file is then whatever one whole answer brings

// Brings the file at `path`, which no one else may write, up to `size` bytes and syncs it. It goes on from
// what the file holds, also after a broken connection. What has arrived stays after a failure.
bool download_file(const DownloadRequest *request, const char *path, int64_t size, Error *error);
