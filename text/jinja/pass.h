// One pass over a template, to compile or to render it: its memory, its limits and its way out.
//
// All that a pass allocates is freed together, so an error can jump straight back to `pass_run`
// and no function in between has anything to check or to clean up.
#pragma once

#include "base/fail.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

enum {
    JINJA_MAX_SOURCE = 1 << 20,
    JINJA_MAX_TEXT = 64 << 20,
    JINJA_MAX_MEMORY = 512 << 20,
    JINJA_MAX_STEPS = 50000000,
    JINJA_MAX_DEPTH = 500,
    JINJA_MAX_RANGE = 100000, // as in Jinja's sandbox
    JINJA_BYTES_PER_STEP = 16,
};

typedef struct Block Block;

typedef struct {
    const char *name;
    int line, depth;
    int64_t now;
    size_t steps, allocated;
    Block *memory;
    Error *error;
    jmp_buf way_out;
} Pass;

// False if `body` ended in pass_fail.
bool pass_run(Pass *pass, void (*body)(Pass *, void *), void *argument);
__attribute__((noreturn)) void pass_fail(Pass *pass, const char *format, ...) PRINTF_LIKE(2, 3);

// Zeroed.
#define PASS_NEW(pass, type) ((type *)pass_allocate(pass, sizeof(type)))
__attribute__((returns_nonnull)) void *pass_allocate(Pass *pass, size_t bytes);
// Returns `items`, or a copy of them, with room for `needed` items of `size` bytes.
__attribute__((returns_nonnull)) void *pass_grow(Pass *pass, void *items, size_t *capacity, size_t needed,
                                                 size_t size);
void pass_free_memory(Block *memory);

void pass_spend(Pass *pass, size_t steps);
// Every recursion goes between these two.
void pass_enter(Pass *pass);
void pass_leave(Pass *pass);
