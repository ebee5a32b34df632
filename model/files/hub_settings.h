// The variables that huggingface_hub reads, with its precedence.
#pragma once

#include <stdbool.h>

typedef struct {
    char *endpoint, *cache;
    char *token; // empty for none
    bool offline, avoids_links;
    double header_timeout, download_timeout;
} HubSettings;

HubSettings hub_settings_read(void);
void hub_settings_free(HubSettings *settings);

// As a token or a commit is kept. Empty if the file cannot be read. The caller frees it.
char *hub_read_word(const char *path);
