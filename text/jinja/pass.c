#include "text/jinja/pass.h"

#include "base/integers.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10 };

struct Block {
    Block *previous;
    size_t used, capacity;
    _Alignas(max_align_t) char bytes[];
};

bool pass_run(Pass *pass, void (*body)(Pass *, void *), void *argument) {
    if (setjmp(pass->way_out))
        return false;
    body(pass, argument);
    return true;
}

void pass_fail(Pass *pass, const char *format, ...) {
    char cause[sizeof pass->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_format(pass->error, "%s:%d: %s", pass->name, pass->line, cause);
    longjmp(pass->way_out, 1);
}

void *pass_allocate(Pass *pass, size_t bytes) {
    bytes = ROUND_UP(bytes, _Alignof(max_align_t));
    if (bytes > JINJA_MAX_MEMORY - pass->allocated)
        pass_fail(pass, "the template needs more than %d MiB of memory", JINJA_MAX_MEMORY >> 20);
    pass->allocated += bytes;
    Block *block = pass->memory;
    if (!block || bytes > block->capacity - block->used) {
        size_t capacity = LARGER(bytes, (size_t)BLOCK_BYTES);
        block = memory_zeroed(1, sizeof(Block) + capacity);
        block->previous = pass->memory;
        block->capacity = capacity;
        pass->memory = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void *pass_grow(Pass *pass, void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    size_t larger = LARGER(needed, 2 * *capacity);
    void *moved = pass_allocate(pass, larger * size);
    if (items)
        memcpy(moved, items, *capacity * size);
    *capacity = larger;
    return moved;
}

void pass_free_memory(Block *memory) {
    while (memory) {
        Block *previous = memory->previous;
        free(memory);
        memory = previous;
    }
}

void pass_spend(Pass *pass, size_t steps) {
    pass->steps += steps;
    if (pass->steps > JINJA_MAX_STEPS)
        pass_fail(pass, "the template takes more than %d steps", JINJA_MAX_STEPS);
}

void pass_enter(Pass *pass) {
    pass_spend(pass, 1);
    if (++pass->depth > JINJA_MAX_DEPTH)
        pass_fail(pass, "nested more than %d levels deep", JINJA_MAX_DEPTH);
}

void pass_leave(Pass *pass) {
    pass->depth--;
}
