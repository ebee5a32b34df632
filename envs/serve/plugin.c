#include "envs/serve/plugin.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *cause_of(BatonError *error) {
    error->message[sizeof error->message - 1] = '\0';
    return error->message[0] ? error->message : "the plug-in failed, and did not say why";
}

static bool start(Plugin *plugin, const External *external, Error *error) {
    char *options = external->options ? json_dumps(external->options, JSON_COMPACT) : NULL;
    BatonError cause = {""};
    bool ok = plugin->entry->open(options ? options : "{}", &plugin->state, &cause) == BATON_OK;
    free(options);
    return ok || error_set(error, "%s: %s", external->path, cause_of(&cause));
}

bool plugin_open(Plugin *plugin, const External *external, Error *error) {
    void *library = dlopen(external->path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, "%s", dlerror());
    const BatonPlugin *entry = dlsym(library, "baton_plugin");
    if (!entry)
        return error_set(error, "%s: it does not define baton_plugin; see baton/plugin.h", external->path);
    if (entry->version < 1 || entry->version > BATON_PLUGIN_VERSION)
        return error_set(error, "%s: it is a plug-in of version %u, and Baton loads 1 to %d", external->path,
                         entry->version, BATON_PLUGIN_VERSION);
    if (!entry->score)
        return error_set(error, "%s: its baton_plugin has no function `score`", external->path);
    *plugin = (Plugin){entry};
    return !entry->open || start(plugin, external, error);
}

static BatonText text_of(const char *data, size_t size) {
    return (BatonText){data ? data : "", size};
}

json_t *plugin_score(const Plugin *plugin, const Attempt *attempt) {
    char *row = json_dumps(attempt->row ? attempt->row : json_null(), JSON_COMPACT | JSON_ENCODE_ANY);
    REQUIRE(row);
    BatonSample sample = {text_of(attempt->prompt, attempt->prompt_size),
                          text_of(attempt->completion, attempt->completion_size),
                          text_of(attempt->answer, attempt->answer_size),
                          text_of(row, strlen(row)),
                          attempt->completion_ids,
                          (size_t)attempt->completion_count};
    BatonError cause = {""};
    double value = NAN;
    BatonStatus status = plugin->entry->score(plugin->state, &sample, &value, &cause);
    free(row);
    if (status == BATON_NOT_APPLICABLE)
        return json_null();
    if (status != BATON_OK)
        return json_string_nocheck(cause_of(&cause));
    return isfinite(value) ? json_real(value) : json_string("the plug-in gave no finite number");
}
