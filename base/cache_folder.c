#include "base/cache_folder.h"

#include "base/memory.h"

char *cache_folder(const char *kind) {
    static const char *const places[][2] = {
        {"BATON_CACHE", ""}, {"XDG_CACHE_HOME", "/baton"}, {"HOME", "/.cache/baton"}};
    for (size_t i = 0; i < LENGTH(places); i++) {
        const char *parent = getenv(places[i][0]);
        if (parent && *parent)
            return string_format("%s%s/%s", parent, places[i][1], kind);
    }
    return string_format(".cache/baton/%s", kind);
}
