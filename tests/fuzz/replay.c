// Stands in for libFuzzer: runs a target on the files named, and on those in the folders named.
#include "base/files.h"
#include "base/log.h"
#include "tests/fuzz/fuzz.h"

#include <glob.h>

// The copy has no spare byte, so that a sanitizer sees any read past its end.
static void run(const char *bytes, size_t size) {
    uint8_t *copy = CLONE(uint8_t, bytes, size);
    LLVMFuzzerTestOneInput(copy, size);
    free(copy);
}

static void replay(const char *path) {
    enum { CUTS = 8 };
    Buffer input = {0};
    Error error;
    if (!file_read(path, &input, &error))
        fatal("%s", error.message);
    log_info("%s", path);
    for (size_t cut = CUTS; cut > 0; cut--)
        run(buffer_text(&input), input.size * cut / CUTS);
    buffer_free(&input);
}

static void replay_folder(const char *folder) {
    char *pattern = path_join(folder, "*");
    glob_t files;
    if (glob(pattern, 0, NULL, &files) != 0)
        fatal("%s holds no inputs", folder);
    for (size_t i = 0; i < files.gl_pathc; i++)
        replay(files.gl_pathv[i]);
    globfree(&files);
    free(pattern);
}

int main(int argc, char **argv) {
    if (argc < 2)
        fatal("usage: %s FILE|FOLDER...", argv[0]);
    run("", 0);
    for (int i = 1; i < argc; i++)
        (folder_exists(argv[i]) ? replay_folder : replay)(argv[i]);
    return EXIT_DONE;
}
