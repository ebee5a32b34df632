#include "envs/sandbox/bubblewrap.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

static const char *const SYSTEM_PATHS[] = {
    "/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"};

void bubblewrap_words(Words *words, Entry entry, const Words *folders, int64_t folder_bytes) {
    char *size = string_format("%" PRId64, folder_bytes), *filter = string_format("%d", CHANNEL_FILTER);
    char *input = string_format("%d", CHANNEL_INPUT_COPY);
    words_add(words, "bwrap", "--die-with-parent", "--unshare-net", "--unshare-pid", "--unshare-ipc",
              "--unshare-uts", "--hostname", "sandbox", "--seccomp", filter, "--cap-drop", "ALL", NULL);
    if (entry == ENTRY_AS_ROOT)
        words_add(words, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", NULL);
    else
        words_add(words, "--unshare-user", NULL);
    words_add(words, "--dev", "/dev", "--dir", "/etc", NULL);
    words_add(words, "--perms", "1777", "--size", size, "--tmpfs", "/tmp", NULL);
    words_add(words, "--perms", "1777", "--size", size, "--tmpfs", "/dev/shm", NULL);
    for (size_t i = 0; i < LENGTH(SYSTEM_PATHS); i++)
        words_add(words, "--ro-bind-try", SYSTEM_PATHS[i], SYSTEM_PATHS[i], NULL);
    // Bubblewrap would make the parents of a mount for their owner alone, and those of a folder for all.
    for (size_t i = 0; i < folders->count; i++)
        words_add(words, "--dir", folders->items[i], "--ro-bind", folders->items[i], folders->items[i], NULL);
    // /dev/stdin leads there. A container may refuse to mount a true /proc.
    words_add(words, "--dir", "/proc/self/fd", "--perms", "0444", "--file", input, "/proc/self/fd/0", NULL);
    words_add(words, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp", "--", NULL);
    free(size);
    free(filter);
    free(input);
}

#if defined(__x86_64__)
#define NATIVE_CALLS AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_CALLS AUDIT_ARCH_AARCH64
#else
#define NATIVE_CALLS 0 // every call is refused, and so is the sandbox
#endif

#ifndef SYS_pidfd_getfd // which older headers lack
#define SYS_pidfd_getfd 438
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define DENY(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), REFUSE

enum { X32_CALLS = 0x40000000 };

static const struct sock_filter FILTER[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_CALLS, 1, 0),
    REFUSE,
    LOAD(nr),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, X32_CALLS, 0, 1),
    REFUSE,
    // These hold memory that no limit of a process counts.
    DENY(memfd_create),
    DENY(shmget),
    DENY(msgget),
    DENY(semget),
    DENY(mount),
    DENY(fsopen),
    // No namespace confines these, or no exercise needs them.
    DENY(unshare),
    DENY(add_key),
    DENY(keyctl),
    DENY(request_key),
    DENY(bpf),
    DENY(io_uring_setup),
    DENY(perf_event_open),
    DENY(userfaultfd),
    // These would reach into the process of the tests.
    DENY(ptrace),
    DENY(process_vm_readv),
    DENY(process_vm_writev),
    DENY(pidfd_getfd),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

TextSpan bubblewrap_filter(void) {
    return span_of((const char *)FILTER, sizeof FILTER);
}
