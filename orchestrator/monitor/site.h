// What the server answers to a request. It only reads, and no part of a request ever names a file.
#pragma once

#include "orchestrator/monitor/run_view.h"

typedef struct {
    const char *method, *path;
    const char *host;      // the header, or NULL
    const char *from, *to; // of the query, or NULL
} SiteRequest;

typedef struct {
    unsigned status;
    const char *media_type;
    Buffer body; // the caller frees it
} SiteAnswer;

enum { SITE_TOKEN_SIZE = 32 };

typedef struct {
    const RunView *run;
    // It answers only to loopback's own names. Otherwise any web page that its user visits could read it, by
    // pointing a name of its own at this machine.
    bool is_private;
    // Hexadecimal. The whole site is also under /TOKEN/, and the samples only there.
    char token[SITE_TOKEN_SIZE + 1];
} Site;

SiteAnswer site_answer(const Site *site, const SiteRequest *request);
