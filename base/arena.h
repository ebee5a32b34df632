// Carves one block of memory, on the host or on a device, which it never touches.
//
// An arena with no base only counts, so the code that places a role's buffers is also the dry run
// that sizes them. Roles that take turns each carve from a copy of the same arena.
#pragma once

#include "base/fail.h"
#include "base/integers.h"

#include <stddef.h>

enum { ARENA_ALIGNMENT = 256 };

typedef struct {
    char *base;
    size_t used, capacity;
} Arena;

#define TAKE(arena, type, count) ((type *)arena_take(arena, sizeof(type) * (size_t)(count)))

static inline void *arena_take(Arena *arena, size_t bytes) {
    size_t start = arena->used;
    arena->used += ROUND_UP(bytes, ARENA_ALIGNMENT);
    REQUIRE(!arena->base || arena->used <= arena->capacity);
    return arena->base ? arena->base + start : NULL;
}
