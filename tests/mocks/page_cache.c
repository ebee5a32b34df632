// For LD_PRELOAD. Each process caches its writes by the page, as a host of NFS does: it reads a page, changes
// its part, and writes the whole page back when the file is synced or closed. The file MOCK_PAGE_CACHE_LOG
// gains a line with the process and the path for each such file.
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, DESCRIPTORS = 1024 };

typedef struct Page {
    struct Page *next;
    off_t start;
    size_t size;
    char bytes[PAGE_BYTES];
} Page;

// One thread at a time uses a descriptor.
static Page *dirty[DESCRIPTORS];

static void path_of(int descriptor, char path[PATH_MAX]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size > 0 ? size : 0] = '\0';
}

static Page *page_at(int descriptor, const char *path, off_t start) {
    for (Page *page = dirty[descriptor]; page; page = page->next)
        if (page->start == start)
            return page;
    Page *page = calloc(1, sizeof *page);
    int reader = open(path, O_RDONLY);
    ssize_t size = page ? pread(reader, page->bytes, PAGE_BYTES, start) : -1;
    if (size < 0)
        abort();
    syscall(SYS_close, reader);
    page->next = dirty[descriptor];
    page->start = start;
    page->size = (size_t)size;
    return dirty[descriptor] = page;
}

static void write_back(int descriptor) {
    if (descriptor < 0 || descriptor >= DESCRIPTORS || !dirty[descriptor])
        return;
    char path[PATH_MAX];
    path_of(descriptor, path);
    int log = open(getenv("MOCK_PAGE_CACHE_LOG") ?: "/dev/null", O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%d %s\n", getpid(), path);
    syscall(SYS_close, log);
    usleep(20000); // in which other hosts read the old pages
    for (Page *page; (page = dirty[descriptor]); free(page)) {
        syscall(SYS_pwrite64, descriptor, page->bytes, page->size, page->start);
        dirty[descriptor] = page->next;
    }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    char path[PATH_MAX];
    path_of(descriptor, path);
    if (descriptor >= DESCRIPTORS || !strstr(path, ".safetensors"))
        return syscall(SYS_pwrite64, descriptor, bytes, size, offset);
    size_t skipped = (size_t)(offset % PAGE_BYTES),
           taken = size < PAGE_BYTES - skipped ? size : PAGE_BYTES - skipped;
    Page *page = page_at(descriptor, path, offset - (off_t)skipped);
    memcpy(page->bytes + skipped, bytes, taken);
    if (page->size < skipped + taken)
        page->size = skipped + taken;
    return (ssize_t)taken;
}

int fsync(int descriptor) {
    write_back(descriptor);
    return (int)syscall(SYS_fsync, descriptor);
}

int close(int descriptor) {
    write_back(descriptor);
    return (int)syscall(SYS_close, descriptor);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
