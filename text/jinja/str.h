// Python's str: immutable UTF-8 that may hold NULs. Sizes and offsets are in bytes.
#pragma once

#include "text/jinja/pass.h"

typedef struct {
    const char *data; // never NULL
    size_t size;
} Str;

// The arguments of "%.*s".
#define STR_SHOWN(str) (int)(str).size, (str).data

typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } Sides;

Str str_of(const char *text);
Str str_part(Str str, size_t from, size_t to);
Str str_from(Str str, size_t from);
// A copy that ends in a NUL.
const char *str_terminated(Pass *pass, Str str);

bool str_equal(Str a, Str b);
bool str_is(Str str, const char *text);
bool str_starts(Str str, Str prefix);
bool str_ends(Str str, Str suffix);
// The offset of the first or the last `part`, or -1.
ptrdiff_t str_find(Str str, Str part);
ptrdiff_t str_find_last(Pass *pass, Str str, Str part);

// Reads the code point at `*offset`, and moves past it.
int32_t str_next(Str str, size_t *offset);
// In code points.
size_t str_length(Str str);
// Where code point `index` begins; the size if there are too few.
size_t str_offset(Str str, size_t index);

bool code_is_space(int32_t code);
Str str_trim(Str str, Sides sides);
Str str_strip(Pass *pass, Str str, Str characters, Sides sides);
// Takes the first line off `rest`. Python knows ten kinds of line end.
Str str_take_line(Str *rest, bool keep_end);
// Replaces all if `limit` is negative.
Str str_replace(Pass *pass, Str str, Str old, Str replacement, int64_t limit);

// Set `pass`, and leave the rest zero.
typedef struct {
    Pass *pass;
    char *data;
    size_t size, capacity;
} StrBuilder;

void str_add(StrBuilder *builder, Str str);
void str_add_text(StrBuilder *builder, const char *text);
void str_add_code(StrBuilder *builder, int32_t code);
void str_add_repeated(StrBuilder *builder, Str str, int64_t times);
// For numbers and escapes: the result must be short.
void str_add_format(StrBuilder *builder, const char *format, ...) PRINTF_LIKE(2, 3);
Str str_built(const StrBuilder *builder);
