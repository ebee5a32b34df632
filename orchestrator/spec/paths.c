#include "orchestrator/spec/paths.h"

#include "base/files.h"
#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// The parent of a link is that of its target.
static char *true_parent(const char *path) {
    char *target = realpath(path, NULL);
    char *parent = path_parent(target ? target : path);
    free(target);
    return parent;
}

// Takes `start`.
static char *walk(char *start, const char *path) {
    char *names = string_clone(path), *rest = names;
    while (rest) {
        const char *name = strsep(&rest, "/");
        if (!*name || strcmp(name, ".") == 0)
            continue;
        char *next = strcmp(name, "..") == 0 ? true_parent(start) : path_join(start, name);
        free(start);
        start = next;
    }
    free(names);
    return start;
}

static char *current_folder(void) {
    char *folder = getcwd(NULL, 0);
    if (!folder)
        fatal("cannot find the current folder: %s", strerror(errno));
    return folder;
}

char *path_absolute(const char *folder, const char *path) {
    const char *home = getenv("HOME");
    if (home && path[0] == '~' && (path[1] == '/' || !path[1]))
        folder = home, path++;
    else if (path[0] == '/')
        folder = "/";
    return walk(walk(folder[0] == '/' ? string_clone("/") : current_folder(), folder), path);
}
