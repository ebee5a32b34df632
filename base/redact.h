// Keeps secrets out of text. Edits in place allocate nothing, since they serve `fatal` too.
#pragma once

#include <stddef.h>

// Stands where a secret was. It is valid within a URL, and no real setting holds it.
#define REDACTED "HIDDEN-SECRET"

// Replaces the login and the query of each URL in `text`, which has room for `capacity` bytes.
void redact_urls(char *text, size_t capacity);

// From now on redact_message replaces this value too, unless it could pass for a word or a path.
void redact_remember(const char *secret, size_t size);
// The same for the password and the query's values of a URL, which may lack its scheme.
void redact_remember_url(const char *url);

// Redacts URLs and remembered values. It also gives a folder that is reached through a descriptor, as
// /proc/self/fd/N, the name that it has at this moment.
void redact_message(char *text, size_t capacity);
