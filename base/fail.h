// The three ways in which things go wrong: a bug (REQUIRE), a condition that the job cannot
// survive (fatal), and bad input, which its reader hands back as an Error.
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_STOPPED = 75 };

// Stays on in every build.
#define REQUIRE(condition) ((condition) ? (void)0 : fail_requirement(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) void fail_requirement(const char *file, int line, const char *condition);

// Prints one message with the rank, the phase and the cause, and exits with EXIT_FAILED.
__attribute__((noreturn)) void fatal(const char *format, ...) PRINTF_LIKE(1, 2);

// The same, for a cause that a new launch may not meet: a lost or stuck rank, or a fault of a device or
// of the network. The supervisor launches the job again after this, and not after fatal().
__attribute__((noreturn)) void fatal_transient(const char *format, ...) PRINTF_LIKE(1, 2);

// Gives fatal() an exit status of its own, by which the supervisor tells the two apart.
void fail_set_fatal_status(int status);
// `keep` gets the last message of a process that ends in one of these ways, when memory may have run out.
void fail_set_keeper(void (*keep)(const char *cause));
void fail_set_rank(int rank);
// `phase` must be a string that lives as long as the process.
void fail_set_phase(const char *phase);
const char *fail_phase(void);
enum { PHASE_BYTES = 64 };
// From now on each phase is also copied to `place`, for another process to read. NULL ends that.
void fail_mirror_phase(char place[PHASE_BYTES]);

// Reads "file:line: cause" where a file and a line are known.
typedef struct {
    char message[1024];
} Error;

void error_format(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
// Puts "<text>: " before the message.
void error_prepend(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_result(void) {
    return false;
}

// Both are false, so that a reader can `return error_set(...)`. They are macros so that the
// compiler and the analyser can see that.
#define error_set(...) (error_format(__VA_ARGS__), error_result())
#define error_wrap(...) (error_prepend(__VA_ARGS__), error_result())
